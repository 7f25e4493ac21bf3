from django.urls import include, path

urlpatterns = [
    path("", include("ranking.study.urls")),
    path("", include("ranking.probing.urls")),
    path("", include("ranking.interventions.urls")),
    path("", include("ranking.experts.urls")),
]
