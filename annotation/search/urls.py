from django.urls import path

from annotation.search import views

urlpatterns = [
    path("data/search/", views.submit_search, name="search"),
    path("data/engine/", views.submit_index_search, name="search-index"),
    path("data/replies/", views.upload_responses, name="add-replies"),
]
