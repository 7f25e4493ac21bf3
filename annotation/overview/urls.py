from django.urls import path

from annotation.overview import views

urlpatterns = [
    path("overview/", views.show_overview, name="overview"),
    path("overview/set-aside/", views.list_set_aside_pairs, name="set-aside"),
    path("overview/set-aside/<int:pair_id>/restore/", views.restore_pair, name="restore-pair"),
    path("overview/unfinishable/", views.list_unfinishable_pairs, name="unfinishable"),
    path("", views.redirect_by_role, name="study"),
]
