"""Training that is interrupted or killed, and writes that fail."""

import itertools
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import tagjax
from tagjax import Checkpoints, Interrupted, Run, TagjaxError
from tests.support import SETTINGS, make_topic_dataset

SHORT_TRAINING = SETTINGS["tr-aae"] | {"epochs": 9}
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def assert_same_tagger(actual, expected):
    np.testing.assert_equal(jax.device_get(actual.params), jax.device_get(expected.params))
    assert (actual.model, actual.quality) == (expected.model, expected.quality)


@pytest.mark.parametrize("dispatch_depth", [0, 2])
@pytest.mark.parametrize("finished_epochs", [4, 11], ids=["validation fit", "refit"])
def test_interrupted_training_resumes_to_same_parameters(
    topics, tmp_path, monkeypatch, finished_epochs, dispatch_depth
):
    def train(data=topics, run=Run(), **settings):
        return tagjax.train(data, "tr-aae", run=run, **SHORT_TRAINING | settings)

    expected, epochs = train(), itertools.count(1)
    monkeypatch.setattr("tagjax.training.trainer.get_dispatch_depth", lambda: dispatch_depth)
    checkpoints = Checkpoints(tmp_path)
    with pytest.raises(Interrupted) as interruption:
        train(run=Run(checkpoints=checkpoints, should_stop=lambda: next(epochs) == finished_epochs))
    assert interruption.value.best.suggest(["code1", "code2"]).tags[0].startswith("code")

    reports = []
    resuming_run = Run(reports.append, checkpoints=Checkpoints(tmp_path, resume=True))
    for change in (
        {"data": make_topic_dataset(seed=1)},
        {"noise": 0.1},
        {"seed": 1},
        {"params": expected.params},
    ):
        with pytest.raises(TagjaxError, match="other data, settings or seed"):
            train(run=resuming_run, **change)
    with pytest.raises(TagjaxError, match="--resume"):
        train(run=Run(checkpoints=Checkpoints(tmp_path)))
    assert_same_tagger(train(run=resuming_run), expected)
    assert len(reports) == 9 + expected.model.epochs - finished_epochs


@requires_posix
def test_checkpoint_from_before_content_setting_resumes_without_content(topics, tmp_path):
    def train(run=Run(), **settings):
        return tagjax.train(topics, "tr-aae", run=run, **SHORT_TRAINING | settings)

    with pytest.raises(Interrupted):
        train(Run(checkpoints=Checkpoints(tmp_path), should_stop=lambda: True), content=False)
    resumed = train(Run(checkpoints=Checkpoints(tmp_path, resume=True)))
    assert_same_tagger(resumed, train(content=False))


def test_command_resumes_after_sigint_and_sigkill(cli, tmp_path):
    settings = SHORT_TRAINING | {"epochs": 60, "validation": 0}
    options = [f"--set={name}={value}" for name, value in settings.items()]
    model_path, directory = tmp_path / "m.tagjax", tmp_path / "m.tagjax.checkpoints"
    arguments = ["train", "sample", "-o", model_path, "--model", "tr-aae", *options, "--resume"]
    tagjax.train("sample", "popularity").save(model_path)
    earlier_model = model_path.read_bytes()
    for signal_number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        seen_checkpoints = set(directory.glob("*"))
        command = [sys.executable, "-m", "tagjax", *arguments, "--checkpoint-seconds", "0"]
        with subprocess.Popen(command) as process:
            while process.poll() is None and len(seen_checkpoints) < 3:
                seen_checkpoints |= set(directory.glob("*[0-9]"))
                time.sleep(0.01)
            process.send_signal(signal_number)
        assert process.returncode == status and model_path.read_bytes() == earlier_model
    assert len(tagjax.load(tmp_path / "m.interrupted.tagjax").suggest(["miso"])) == 5
    assert "no checkpoint" not in cli(*arguments).stderr and not directory.exists()
    assert_same_tagger(tagjax.load(model_path), tagjax.train("sample", "tr-aae", **settings))


@requires_posix
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", 2),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -9),
    ],
    ids=["file size limit", "killed"],
)
def test_failed_write_keeps_earlier_model(topics, tmp_path, fault, status):
    model_path = tmp_path / "m"
    tagjax.train(topics, "popularity").save(model_path)
    earlier_model = model_path.read_bytes()
    code = f"import os, resource, tagjax.cli, tagjax.tagging.train; {fault}; tagjax.cli.main()"
    arguments = ["train", "sample", "-o", model_path, "--model", "popularity"]
    process = subprocess.run([sys.executable, "-B", "-c", code, *arguments], capture_output=True)
    assert (process.returncode, model_path.read_bytes()) == (status, earlier_model)
    assert b"Traceback" not in process.stderr
    assert status < 0 or b"too large" in process.stderr
