from django.urls import path

from annotation.label_sets import views

urlpatterns = [
    path("data/label-sets/", views.list_label_sets, name="label-sets"),
    path("data/label-sets/<int:set_id>/", views.edit_label_set, name="label-set"),
]
