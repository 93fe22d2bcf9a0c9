import threading

import pytest

import vqakit as vk
from tests.browser.lab import free_port
from tests.served.server import Server, error
from tests.served.test_requests import questions


def test_each_replica_is_kept_as_busy_as_its_concurrency():
    meeting = threading.Barrier(6, timeout=30)
    with Server(lambda _: (meeting.wait(), "yes")[1]) as first, Server(first.reply) as second:
        model = vk.load_model("openai:tiny", base_url=[first.url, second.url], concurrency=3)
        assert vk.validate(model, questions(24)).accuracy == 1
    assert (len(first.requests), len(second.requests)) == (12, 12)


@pytest.mark.parametrize("death", ["absent", "drops", 502, 404, 400])
def test_a_replica_that_dies_loses_nothing(death):
    def dying(request):
        if len(second.requests) <= 3:
            return "yes"
        return request.handler.connection.shutdown(2) if death == "drops" else error(death, "no upstream")

    with Server() as first, Server(dying) as second:
        other = f"http://127.0.0.1:{free_port()}" if death == "absent" else second.url
        model = vk.load_model("openai:tiny", base_url=[other, first.url], concurrency=2, max_retries=0)
        run = vk.validate(model, questions(40))
    assert (run.complete, run.accuracy, len(second.requests) < 12) == (True, 1, True)


def test_replicas_that_are_all_absent_end_the_job():
    model = vk.load_model("openai:tiny", base_url=[f"http://127.0.0.1:{free_port()}" for _ in range(2)])
    with pytest.raises(vk.InputError, match="Is the server running"):
        vk.validate(model, questions())


def test_another_engine_by_name_points_to_the_way_that_works():
    with pytest.raises(vk.InputError, match=r"openai:NAME.*vk\.ChatModel"):
        vk.load_model("vllm:Qwen/Qwen2.5-VL-7B-Instruct")
