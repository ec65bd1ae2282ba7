from django.urls import path

from ctxkit import views

app_name = "jobs"
urlpatterns = [path("<int:pk>/", views.progress, name="progress")]
