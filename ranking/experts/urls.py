from django.urls import path

from ranking.experts import views

urlpatterns = [
    path("rankers/expertise/", views.search_by_expertise, name="expertise"),
    path("rankers/expertise/<int:job_id>/", views.search_by_expertise, name="expertise-search"),
    path("rankers/levels/", views.manage_levels, name="bloom-levels"),
]
