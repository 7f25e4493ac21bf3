from django.urls import path

from annotation.llm import views

urlpatterns = [
    path("llm/", views.list_judges, name="llm-judges"),
    path("llm/new/", views.configure_judge, name="new-llm-judge"),
    path("llm/<int:label_set_id>/", views.show_judge, name="llm-judge"),
]
