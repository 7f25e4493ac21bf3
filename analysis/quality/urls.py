from django.urls import path

from analysis.quality import adjudication_views, uncertainty_views, views

urlpatterns = [
    path("quality/", views.list_assessors, name="quality"),
    path("quality/refresh/", views.refresh_audit, name="refresh-quality"),
    path("quality/people/<int:member_id>/exclusion/", views.set_exclusion, name="exclusion"),
    path("quality/confusion/", views.list_confusion_matrices, name="confusion-matrices"),
    path("quality/uncertain/", uncertainty_views.list_uncertain_pairs, name="uncertain-pairs"),
    path("quality/uncertain/request/", uncertainty_views.request_judgments, name="request-judgments"),
    path("quality/review/", adjudication_views.list_disputes, name="review"),
    path("quality/review/<int:pair_id>/", adjudication_views.adjudicate_pair, name="rule"),
    path("quality/review/<int:pair_id>/next/", adjudication_views.show_next_dispute, name="next-dispute"),
]
