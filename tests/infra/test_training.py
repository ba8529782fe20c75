"""The calls from which the packaged build learns. That build takes too long for CI, so this keeps them working."""

import json

from harness import servers
from release import training


def test_every_call_of_the_training_gets_a_whole_answer(tmp_path):
    start, end = training.RECORDING.truth["start"], training.RECORDING.truth["end"]
    with (
        training.RECORDING.replay(tmp_path / "replay") as url,
        servers.container(tmp_path, f"--prometheus.url={url}") as server,
    ):
        calls = [json.loads(body)["params"] for body in training.investigation(start, end)]
        answers = [server.call(one["name"], **one["arguments"]) for one in calls if one]
    assert len(answers) > 5 and [answer for answer in answers if "incomplete" in answer] == []
