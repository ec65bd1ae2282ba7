from django.urls import path

from conversations.contextmap import views

app_name = "contextmap"
urlpatterns = [
    path("", views.index, name="index"),
    path("request.json", views.download, name="download"),
    path("count/", views.count, name="count"),
]
