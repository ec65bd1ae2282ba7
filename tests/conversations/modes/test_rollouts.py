import pytest

from conversations.models import App, Policy, Rollout
from conversations.models.rollout import Treatment
from conversations.modes import rollouts
from ctxadmin.models import AuditEntry
from ctxkit.errors import Refused

pytestmark = pytest.mark.django_db

CACHE, POLICY = Treatment("cache"), Treatment("policy")


def change(treatment, share=100):
    return rollouts.change("shop", treatment, share, author="ada")


def roll_back():
    return rollouts.roll_back("shop", Rollout.of("shop").pk, author="ada")


def treated(rollout):
    return {number for number in range(5000) if rollout.treats("u", f"s{number}")}


def test_an_app_is_observed_until_it_is_given_a_mode(api):
    assert api.get("/apps/shop").json() == {
        "app": "shop",
        "usage_only": False,
        "gateway_mode": "observe",
        "gateway_share": 100,
        "gateway_policy": None,
        "gateway_rest_mode": None,
    }
    assert api.put("/apps/shop", {"gateway_mode": "cache"}).json()["gateway_mode"] == "cache"
    assert api.put("/apps/shop", {"usage_only": True}).json()["gateway_mode"] == "cache"


def test_the_route_starts_widens_and_ends_a_trial(api):
    Policy.objects.create(name="Lean")

    def put(**body):
        return [*api.put("/apps/shop", body).json().values()][2:]

    put(gateway_mode="cache")
    assert put(gateway_mode="policy", gateway_policy="Lean", gateway_share=10) == [
        "policy",
        10,
        "Lean",
        "cache",
    ]
    assert put(gateway_share=50) == ["policy", 50, "Lean", "cache"]
    assert put(gateway_policy=None) == ["policy", 50, None, "cache"]
    assert put(gateway_mode="policy") == ["policy", 100, None, None]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"gateway_mode": "Cache"}, 422),
        ({"gateway_mode": None}, 422),
        ({"gateway_mode": "cache", "gateway_share": 0}, 422),
        ({"gateway_mode": "cache", "gateway_share": 0.1}, 422),
        ({"gateway_mode": "policy", "gateway_policy": "Missing"}, 404),
        ({"gateway_mode": "cache", "gateway_policy": "Standard"}, 409),
        ({"gateway_share": 10}, 409),
        ({"gateway_mode": "policy", "usage_only": True}, 409),
    ],
)
def test_a_change_that_cannot_hold_is_refused_whole(api, body, status):
    Policy.objects.default()
    answer = api.put("/apps/shop", body)
    assert (answer.status_code, bool(answer.json()["detail"])) == (status, True)
    assert (App.objects.count(), Rollout.objects.count()) == (0, 0)


def test_an_app_in_the_policy_mode_cannot_start_keeping_usage_only(api, admin_client):
    change(POLICY)
    assert api.put("/apps/shop", {"usage_only": True}).status_code == 409
    page = admin_client.post("/apps/shop/settings/", {"usage_only": "on"}, follow=True)
    assert "cannot keep usage only" in page.text
    assert not App.named("shop").usage_only


def test_the_audit_log_says_what_the_mode_became(api):
    api.put("/apps/shop", {"gateway_mode": "cache", "gateway_share": 10})
    assert AuditEntry.objects.get(action="changed").detail == (
        "cache for 10% of sessions, and observe for the rest (PUT /api/v1/apps/shop)"
    )


def test_a_share_picks_that_many_sessions_and_keeps_them_as_it_widens():
    tenth, half = treated(change(POLICY, 10)), treated(change(POLICY, 50))
    assert 440 < len(tenth) < 560
    assert 2400 < len(half) < 2600
    assert tenth < half


def test_a_call_with_no_session_is_in_no_trial():
    assert not change(CACHE, 99).treats("u", "")
    assert change(CACHE).treats("u", "")


def test_a_rollback_restores_what_all_had_before_the_trial_however_far_it_was_widened():
    change(CACHE)
    for share in (10, 50, 100):
        change(POLICY, share)
    assert str(roll_back()) == "cache for all sessions"
    assert str(roll_back()) == "observe for all sessions"
    assert not Rollout.of("shop").can_roll_back


def test_a_second_click_rolls_nothing_more_back():
    change(CACHE)
    trial = change(POLICY, 10)
    roll_back()
    with pytest.raises(Refused, match="changed since"):
        rollouts.roll_back("shop", trial.pk, author="ada")
    assert Rollout.of("shop").mode == "cache"


def test_saving_the_same_mode_again_leaves_its_trial_running():
    assert change(CACHE, 10) == change(CACHE, 10)
