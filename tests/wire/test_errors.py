"""Whose fault an error is. Only a rejected request may count against a model."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from upshift.wire.errors import read_error, retry_after


def said(message, **fields):
    return {"error": {"message": message} | fields}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, said("top_p is not supported by this model."), "request_contract"),
        (422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]}, "request_contract"),
        (404, said("This model is only supported in v1/responses."), "request_contract"),
        (400, [said("Unknown name 'store': no such field.")], "request_contract"),
        (200, said("top_k cannot be set.", code=400), "request_contract"),
        (400, said("max_tokens is too large: 9000. The context length is 4096."), "request_contract"),
        (400, said("The prompt exceeds the context window."), "not_repairable"),
        (413, "Request Entity Too Large", "not_repairable"),
        (429, said("Rate limit reached: too many tokens a minute."), "transient"),
        (529, said("Overloaded"), "transient"),
        (502, "<html>Bad Gateway</html>", "transient"),
        (400, said("The engine is overloaded, try again later."), "transient"),
        (200, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "transient"),
        (429, said("You exceeded your current quota.", code="insufficient_quota"), "account"),
        (400, said("Your credit balance is too low."), "account"),
        (401, "", "account"),
        (404, said("The model `m-9` does not exist."), "account"),
        (404, "Not Found", "account"),
        (400, said("`max_tokens` must be at most 900, which is less than the context_window."), "request_contract"),
        (400, said("max_tokens must be at least 1, got -40."), "not_repairable"),
        (400, said("A tool call id was call_12 but must be nine letters."), "not_repairable"),
        (400, said("messages.3: a message needs non-empty content"), "not_repairable"),
        (400, said("Too many tokens, so wait a while."), "transient"),
        (424, said("Something went wrong upstream."), "transient"),
        (498, said("This tier is full."), "transient"),
        (429, said("Quota spent: see your plan and billing. Please retry in 12.5s."), "transient"),
        (429, said("Quota spent: see your plan and billing."), "account"),
        (400, said("Your location is not supported."), "account"),
        (400, said("m-9 cannot be called with on-demand throughput."), "account"),
    ],
)
def test_kinds(status, body, kind):
    assert read_error(status, body).kind == kind


@pytest.mark.parametrize("name", ["timeout", "set_rate_limit", "credit_balance", "context_window", "content_filter"])
@pytest.mark.parametrize("text", ["Invalid schema for function '{}'.", "Unrecognized request argument supplied: {}"])
def test_the_agents_own_names_are_not_taken_for_the_hosts_words(text, name):
    assert read_error(400, said(text.format(name))).kind == "request_contract"


def test_a_gateways_wrapper_gives_way_to_the_error_inside():
    inner = said("seed is not supported.", param="seed")
    error = read_error(400, said("Provider returned error", metadata={"raw": json.dumps(inner)}))
    assert (error.message, error.param) == ("seed is not supported.", "seed")


def test_a_reply_whose_error_is_null_has_none():
    assert read_error(200, {"error": None, "output": []}) is None


@pytest.mark.parametrize(("text", "wait"), [("in 250ms", 0.25), ("in 1m30s", 90), ("in 2.5s", 2.5), ("soon", None)])
def test_the_wait_in_an_errors_text(text, wait):
    assert retry_after(read_error(429, said(f"Please try again {text}."))) == wait


KEYS = st.sampled_from(["error", "message", "detail", "code", "type", "param", "metadata", "raw", "response"])
BODIES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.sampled_from([408, 429, 500, 503]), BODIES)
def test_no_body_turns_an_outage_into_behaviour(status, body):
    assert not read_error(status, body).is_behaviour
