from django.urls import path

from conversations.review.views import conversation, filters, questions, queue

app_name = "review"
urlpatterns = [
    path("review/", queue.index, name="queue"),
    path("review/next/", queue.next_chat, name="next"),
    path("review/group/", queue.change_group, name="group"),
    path("review/rates/", queue.show_rates, name="rates"),
    path("filters/", filters.save, name="save_filter"),
    path("filters/<int:filter_pk>/delete/", filters.delete, name="delete_filter"),
    path("questions/", questions.index, name="questions"),
    path("questions/new/", questions.new, name="new_question"),
    path("questions/<int:question_pk>/", questions.detail, name="question"),
    path("questions/<int:question_pk>/continue/", questions.go_on, name="continue_question"),
    path("questions/<int:question_pk>/stop/", questions.stop, name="stop_question"),
    path("questions/<int:question_pk>/delete/", questions.delete, name="delete_question"),
    path("<uuid:pk>/review/", conversation.show, name="conversation"),
    path("<uuid:pk>/review/save/", conversation.save, name="save"),
]
