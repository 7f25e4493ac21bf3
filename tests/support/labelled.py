"""Commands' JSON output, and a study with a signal planted in its pages."""

import json
from io import StringIO

from django.core.management import call_command

from tests.support.factories import add_judgment, add_member, add_pair, make_study
from tests.support.tiny_models import make_planted_topics

QUICK_TRAINING_OPTIONS = ["--batch", 16, "--rate", 3e-3, "--checks", 2]


def call_json_command(*arguments):
    stdout = StringIO()
    call_command(*map(str, arguments), "--json", stdout=stdout)
    return json.loads(stdout.getvalue())


def make_planted_study(queries=8):
    """Create a study in which only the body determines a result's label."""
    study = make_study(queries=0, overlap=1)
    assessor = add_member(study)
    for topic in make_planted_topics(queries):
        for candidate in topic.candidates:
            texts = {
                "query": topic.query,
                "url": "",
                "title": "",
                "snippet": candidate.id,
                "body": candidate.text,
            }
            add_judgment(
                assessor,
                add_pair(study, topic.id, topic.id + candidate.id, **texts),
                2,
                int(4 * candidate.label),
            )
    return study
