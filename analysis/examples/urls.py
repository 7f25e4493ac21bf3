from django.urls import path

from analysis.examples import views

urlpatterns = [
    path("queries/", views.list_queries, name="queries"),
    path("queries/<int:query_id>/", views.show_query, name="query"),
    path("queries/pairs/<int:pair_id>/", views.show_pair, name="pair"),
]
