from django.urls import include, path

from analysis.systems import gate_views, history_views, views

urlpatterns = [
    path("systems/", views.show_table, name="systems"),
    path("systems/significance/", views.show_matrix, name="systems-matrix"),
    path("systems/pair/", views.show_pair, name="systems-pair"),
    path("systems/pair/query/", views.show_query, name="systems-query"),
    path("systems/agreement/", views.show_agreement, name="systems-agreement"),
    path("systems/history/", history_views.show_history, name="systems-history"),
    path("systems/gate/", gate_views.show_gate, name="systems-gate"),
    path("systems/files/<path:path>", views.download_file, name="systems-file"),
    path("systems/update/", views.update_comparison, name="systems-update"),
    path("systems/queue-holes/", views.queue_holes, name="systems-queue-holes"),
    path("systems/add/", views.import_files, name="systems-add"),
    path("", include("analysis.systems.sampling.urls")),
]
