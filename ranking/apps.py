from django.apps import AppConfig


class RankingConfig(AppConfig):
    name = "ranking"

    def ready(self) -> None:
        from annotation.lifecycle.derived import study_deleted
        from ranking.cleanup import delete_study_files

        study_deleted.connect(delete_study_files)
