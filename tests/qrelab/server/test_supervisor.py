import re

import psutil
import requests

from tests.support.site import filter_alive, wait_until


def is_healthy(url):
    try:
        return requests.get(f"{url}/health/", timeout=10).ok
    except requests.ConnectionError:
        return False


def list_children(server):
    children = psutil.Process(server.pid).children()
    return [child for child in children if "spawn_main" in str(child.as_dict(["cmdline"]))]


def test_a_new_site_offers_its_first_admin_a_link_and_stops_all_its_processes(site):
    server = site.serve()
    assert server.url.startswith("http://127.0.0.1:")
    link = re.search(r"one-time link: (\S+)", server.output)[1]
    assert "password" in requests.get(link).text
    assert requests.get(f"{server.url}/health/").json() == {"database": True, "disk": True, "jobs": True}
    assert requests.get(server.url, headers={"Host": "elsewhere.example"}).status_code == 400
    stylesheet = requests.get(f"{server.url}/static/css/qrelab.css")
    assert (stylesheet.headers["Content-Encoding"], ":root" in stylesheet.text) == ("gzip", True)

    assert site.run_python("from django.conf import settings; result = settings.LINK_URL") == server.url
    second = site.run("serve", "--port", server.url.rpartition(":")[2], check=False)
    assert (second.returncode, "is in use" in second.stderr, second.stderr.count("\n")) == (1, True, 1)

    processes = server.get_process_tree()
    assert server.stop() == 0
    wait_until(lambda: not filter_alive(processes))


def test_children_that_die_are_replaced_and_none_outlives_a_killed_server(site):
    server = site.serve("--processes", 1, "--workers", "default")
    for _ in range(2):
        killed = list_children(server)
        for child in killed:
            child.kill()
        wait_until(
            lambda: not filter_alive(killed) and is_healthy(server.url) and len(list_children(server)) == 2  # noqa: B023
        )
    signal_file = site.directory / "signal_file"
    call = f"start_sample_job('wait_for_file', signal_file={str(signal_file)!r}, spawn_child=True)"
    site.run_python(f"from tests.support.sample_jobs import start_sample_job; {call}")
    wait_until(signal_file.with_suffix(".pid").exists)
    processes = server.get_process_tree()
    server.kill()
    wait_until(lambda: not filter_alive(processes))
    assert site.run_python("result = Job.objects.values_list('state', 'lapses').get()") == ["queued", 0]


def test_another_host_answers_by_the_address_that_is_printed(site):
    server = site.serve("--host", "127.0.0.2", "--processes", 1, "--workers")
    assert server.url.startswith("http://127.0.0.2:")
    assert requests.get(server.url).status_code == 200
