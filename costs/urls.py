from django.urls import path

from costs.views import alerts, budgets, calls, channels, groups, prices, repricing, spend

app_name = "costs"
urlpatterns = [
    path("", spend.index, name="index"),
    path("spend.csv", spend.export, name="export"),
    path("users/", spend.ranked_users, name="users"),
    path("users/<linked_text:user_id>/", spend.user, name="user"),
    path("groups/", groups.index, name="groups"),
    path("groups.csv", groups.export, name="export_groups"),
    path("calls/", calls.index, name="calls"),
    path("calls.csv", calls.export, name="export_calls"),
    path("calls/<int:pk>/", calls.detail, name="charge"),
    path("budgets/", budgets.index, name="budgets"),
    path("budgets/default/", budgets.edit, {"scope": "default"}, name="default_budget"),
    path("budgets/installation/", budgets.edit, {"scope": "installation"}, name="installation_budget"),
    path("budgets/users/", budgets.choose_user, name="choose_user"),
    path("budgets/users/<linked_text:user_id>/", budgets.edit, {"scope": "user"}, name="user_budget"),
    path("budgets/apps/", budgets.exclude_apps, name="exclude_apps"),
    path("alerts/", alerts.index, name="alerts"),
    path("alerts/resend-failed/", alerts.resend_failed, name="resend_failed"),
    path("alerts/channels/new/", channels.edit, name="new_channel"),
    path("alerts/channels/<int:pk>/", channels.edit, name="channel"),
    path("alerts/channels/<int:pk>/test/", channels.test, name="test_channel"),
    path("alerts/conversation/<uuid:pk>/", alerts.conversation, name="conversation"),
    path("alerts/<int:pk>/", alerts.detail, name="alert"),
    path("alerts/<int:pk>/acknowledge/", alerts.acknowledge, name="acknowledge"),
    path("alerts/<int:pk>/acknowledge-all/", alerts.acknowledge_through, name="acknowledge_through"),
    path("alerts/<int:pk>/resend/", alerts.resend, name="resend"),
    path("prices/", prices.index, name="prices"),
    path("prices/new/", prices.edit, name="new_price"),
    path("prices/<int:pk>/", prices.edit, name="price"),
    path("prices/reprice/", repricing.preview, name="reprice"),
    path("prices/reprice/<int:pk>/", repricing.progress, name="repricing"),
]
