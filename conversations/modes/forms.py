from django import forms

from conversations.models import Policy, Rollout
from conversations.models.rollout import ALL_SESSIONS, Mode, Treatment


class ModeForm(forms.Form):
    mode = forms.ChoiceField(
        choices=[
            (Mode.OBSERVE, "observe: change nothing"),
            (Mode.CACHE, "cache: add cache markers"),
            (Mode.POLICY, "policy: rebuild the context"),
        ]
    )
    policy = forms.ModelChoiceField(
        Policy.objects.order_by("name"),
        required=False,
        empty_label="The default policy",
        help_text="For the policy mode.",
    )
    share = forms.IntegerField(
        label="Percent of sessions",
        min_value=1,
        max_value=ALL_SESSIONS,
        help_text="Below 100, it is a trial.",
    )

    @classmethod
    def showing(cls, rollout: Rollout) -> "ModeForm":
        return cls(initial={"mode": rollout.mode, "policy": rollout.policy, "share": rollout.share})

    @property
    def treatment(self) -> Treatment:
        return Treatment(self.cleaned_data["mode"], self.cleaned_data["policy"])


class RollbackForm(forms.Form):
    rollout = forms.IntegerField()
