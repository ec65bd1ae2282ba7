from django.urls import path

from conversations.policies import views

app_name = "policies"
urlpatterns = [
    path("policies/", views.index, name="index"),
    path("policies/new/", views.edit, name="new"),
    path("policies/<int:pk>/", views.edit, name="edit"),
    path("policies/<int:pk>/default/", views.make_default, name="make_default"),
    path("policies/<int:pk>/delete/", views.delete, name="delete"),
    path("conversations/<uuid:pk>/policy/", views.assign, name="assign"),
]
