from qrelab.management.commands import serve
lazy from qrelab.demo.study import build_sample_study


class Command(serve.Command):
    help = "Build a sample study once, then serve it"
    startup_tasks = ["qrelab.demo.study:fill_dashboard"]

    def prepare_site(self, url: str) -> list[str]:
        return [
            serve.format_sign_in_message(url, build_sample_study(self.progress)),
            "The sample study's assessors are simulated. At first, its dashboard takes a minute to fill in.",
        ]
