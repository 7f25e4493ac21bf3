from django.apps import AppConfig


class AnalysisConfig(AppConfig):
    name = "analysis"

    def ready(self) -> None:
        from analysis import reports
        from analysis.systems import store
        from annotation.lifecycle import derived

        derived.results_invalidated.connect(reports.invalidate_results)
        derived.results_invalidated.connect(store.delete_comparisons)
        derived.study_deleted.connect(reports.delete_report_files)
