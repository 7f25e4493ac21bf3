"""An assessor who does HITs through the site's forms."""

import json
import re

from annotation.models import Judgment
from tests.support.factories import add_member, create_client

NOT_NEEDED = {"utsb_label": 2, "benefit": "not_needed"}


class AssessorClient:
    def __init__(self, study, **fields):
        self.member = add_member(study, **fields)
        self.client = create_client(self.member)
        self.url = f"/studies/{study.slug}/judge/"

    def get_page_html(self):
        return self.client.get(self.url).text

    def lease_hit(self):
        """Return the judgment that the site assigns, or None."""
        match = re.search(r'action="[^"]*/judge/(\d+)/', self.get_page_html())
        return match and Judgment.stored.get(pk=match[1])

    def post_step(self, judgment, step, **fields):
        if "highlights" in fields and not isinstance(fields["highlights"], str):
            fields["highlights"] = json.dumps(fields["highlights"])
        response = self.client.post(f"{self.url}{judgment.pk}/{step}/", fields)
        judgment.refresh_from_db()
        return response

    def lock_hit(self, uts=2):
        judgment = self.lease_hit()
        if judgment:
            assert self.post_step(judgment, "lock", uts_label=uts).status_code == 302
        return judgment

    def judge_hit(self, uts=2, **answer):
        judgment = self.lock_hit(uts)
        if judgment:
            assert self.post_step(judgment, "finish", **(answer or NOT_NEEDED)).status_code == 302
        return judgment

    def grade_hit(self, label=2, **answer):
        """Do a one-step HIT. Return its judgment, or None if none is assigned."""
        judgment = self.lease_hit()
        if judgment:
            assert self.post_step(judgment, "finish", utsb_label=label, **answer).status_code == 302
        return judgment

    def judge_all(self):
        return list(iter(self.judge_hit, None))
