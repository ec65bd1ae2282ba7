from django.urls import URLPattern

app_name = "contextmap"
urlpatterns: list[URLPattern] = []
