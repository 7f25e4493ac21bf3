from django.urls import path

from annotation.pages import views

urlpatterns = [
    path("data/fetch/", views.show_fetch_page, name="fetch"),
    path("data/pages/", views.upload_pages, name="add-pages"),
]
