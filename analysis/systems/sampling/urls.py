from django.urls import path

from analysis.systems.sampling import views

urlpatterns = [
    path("systems/sample/", views.show_sample, name="sample"),
    path("systems/sample/draw/", views.draw_wave, name="draw-wave"),
    path("systems/sample/discard/", views.discard_sample, name="discard-sample"),
]
