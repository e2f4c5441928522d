"""A server that changes its model, or reports a failure as a label, while a run is under way."""

import pytest
import torch

from harness.errors import Incomplete, InputError
from harness.io.audio import Audio
from harness.models import open_model
from harness.models.remote.journal import SAMPLE_SIZE, Journal

LABELS = "labels: [yes, no]"
QUOTA = (200, {}, {"label": "quota exceeded"})
TASKS = pytest.mark.parametrize("task", ["", "transcribe: {}"], ids=["classifier", "transcriber"])


@pytest.fixture
def witnesses(clips):
    return [Audio(clip.numpy(), 16_000) for clip in clips]


@pytest.fixture
def probes():
    """They are shorter than the witnesses, so that a server can tell them apart."""
    return 0.1 * torch.randn(80, 1000, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def stored(tmp_path):
    return lambda: list(Journal(tmp_path / "journal").answers.values())


def transcribe(samples):
    return " ".join(["go", "backward", "sixteen", "hush"][int(abs(value) * 100) % 4] for value in samples[:4])


@pytest.mark.parametrize("keys", ["", "float_wav: true"])
def test_resuming_asks_again_only_a_sample(keys, server, connect, witnesses, probes):
    model = connect(keys)
    assert model.confirm(witnesses)
    answers, server.requests = model(probes), []
    model = connect(keys)
    assert model.confirm(witnesses) and model(probes) == answers
    assert len(server.requests) == len(witnesses) + SAMPLE_SIZE


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("differs_on", ["one witness", "some probes", "everything"])
def test_another_model_is_noticed_and_its_answers_are_not_mixed(
    differs_on, resumed, server, connect, witnesses, probes, stored, capsys
):
    model, clean = connect(), server.model
    assert model.confirm(witnesses)
    model(probes)
    is_changed = {
        "one witness": lambda samples: abs(samples[:9] - witnesses[3].samples[:9]).max() < 1e-4,
        "some probes": lambda samples: len(samples) == 1000 and samples[0] > 0.08,
        "everything": lambda samples: True,
    }[differs_on]
    server.model = lambda samples: clean(samples).upper() if is_changed(samples) else clean(samples)
    model = connect() if resumed else model
    assert not model.confirm(witnesses)
    assert "87 stored ones are dropped" in "".join(capsys.readouterr())
    assert len(stored()) == len(witnesses)
    assert model(probes) == [server.model(probe.numpy()) for probe in probes]
    assert model.confirm(witnesses)


def test_stored_answers_are_checked_even_if_nobody_asks_for_it(server, connect, probes):
    connect()(probes)
    server.model = lambda samples: "no" if samples[:800].sum() > 0 else "yes"
    assert connect()(probes) == [server.model(probe.numpy()) for probe in probes]


def test_a_change_is_noticed_without_a_journal_file(server, connect, witnesses):
    model = open_model(connect().spec)
    assert model.confirm(witnesses)
    server.model = lambda samples: "no" if samples[:800].sum() > 0 else "yes"
    assert not model.confirm(witnesses)


def test_rounding_in_a_servers_scores_is_no_change(server, connect, witnesses):
    model = connect(LABELS)
    for shift, same in [(0, True), (1e-4, True), (0.1, False)]:
        server.model = lambda samples, shift=shift: [0.8 - shift, 0.2 + shift]
        assert model.confirm(witnesses) == same


@pytest.mark.parametrize(("budget", "finishes"), [(5, False), (45, False), (80, True)])
def test_a_small_budget_finishes_or_is_refused(budget, finishes, connect, witnesses, probes):
    for _ in range(10):
        model = connect(f"max_queries: {budget}, {LABELS}")
        try:
            outcome = model.confirm(witnesses) and bool(model(probes)) and model.confirm(witnesses)
            break
        except Incomplete:
            continue
        except InputError as refusal:
            assert "Raise `max_queries`" in str(refusal)
            outcome = False
            break
    else:
        pytest.fail("The command would resume for ever.")
    assert outcome == finishes


@TASKS
@pytest.mark.parametrize(
    "fails",
    [
        pytest.param(lambda count: count > 5, id="from then on"),
        pytest.param(lambda count: count == 5, id="once"),
        pytest.param(lambda count: 5 <= count < 9, id="a short stretch"),
        pytest.param(lambda count: 5 <= count < 30, id="a long stretch"),
        pytest.param(lambda count: count % 2, id="every other query"),
    ],
)
@pytest.mark.parametrize("batch", [1, 20])
def test_an_error_text_is_never_a_label(task, fails, batch, server, connect, witnesses, probes, stored):
    server.model = transcribe if task else server.model
    model, probes = connect(task), probes[:20]
    model.confirm(witnesses)
    start = len(server.requests)
    server.trouble = lambda number: QUOTA if fails(number - start) else None
    try:
        answers = [answer for part in probes.split(batch) for answer in model(part)]
    except Incomplete as stop:
        assert "quota exceeded" in str(stop)
    else:
        # The error may have met only a canary, and then no answer is spoilt.
        assert answers == [server.model(probe.numpy()) for probe in probes]
    assert "quota exceeded" not in stored()
    server.trouble = lambda number: None
    model = connect(task)
    assert model.confirm(witnesses)
    assert model(probes) == [server.model(probe.numpy()) for probe in probes]


@TASKS
def test_an_error_only_for_audio_that_the_server_has_not_cached_is_no_label(
    task, server, connect, witnesses, probes
):
    model, honest = connect(task), server.model
    model.confirm(witnesses)
    cache = {request.body for request in server.requests}
    server.trouble = lambda number: None if server.requests[number - 1].body in cache else QUOTA
    with pytest.raises(Incomplete, match="whatever the audio"):
        model(probes[:1])
    assert model(model.as_batch(witnesses[0])) == [honest(witnesses[0].samples)]


def test_resuming_too_early_keeps_the_paid_answers(server, connect, witnesses, probes, stored):
    model = connect()
    model.confirm(witnesses)
    model(probes)
    before, server.trouble = stored(), lambda number: QUOTA
    with pytest.raises(Incomplete, match="whatever the audio"):
        connect().confirm(witnesses)
    assert stored() == before


def test_a_server_that_failed_from_the_start_can_recover(server, connect, witnesses, stored):
    server.trouble = lambda number: QUOTA
    connect().confirm(witnesses)
    server.trouble = lambda number: None
    assert not connect().confirm(witnesses)
    assert set(stored()) == {"yes", "no"}


def test_a_label_that_only_probes_get_is_accepted_for_a_few_queries(server, connect, witnesses, probes):
    model, honest = connect(), server.model
    server.model = lambda samples: "silence" if len(samples) == 1000 else honest(samples)
    model.confirm(witnesses)
    server.requests = []
    assert model(probes) == ["silence"] * len(probes)
    assert len(server.requests) == len(probes) + 6
