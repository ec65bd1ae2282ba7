from django import forms
from django.http import QueryDict

from conversations.bots import refiling
from conversations.models import Agent, App
from conversations.models.agent import UNNAMED_AGENT
from costs.models.charge import MAIN_AGENT, OWN_AGENT_PREFIX
from costs.reports.selection import Selection
from ctxkit.inputs import MAX_ID_LENGTH

PERIODS = {1: "Today", 7: "7 days", 30: "30 days", 365: "12 months"}
DEFAULT_DAYS = 30


class PeriodForm(forms.Form):
    days = forms.TypedChoiceField(choices=PERIODS, coerce=int, required=False)

    @property
    def chosen(self) -> int:
        return (self.is_valid() and self.cleaned_data["days"]) or DEFAULT_DAYS

    @property
    def selection(self) -> Selection:
        return Selection.last_days(self.chosen)


class AgentForm(forms.Form):
    name = forms.CharField(
        max_length=MAX_ID_LENGTH, help_text="Its side calls are shown and charged under it."
    )
    role = forms.ChoiceField(
        required=False,
        choices=[("", "Leave it to labels and evidence"), *Agent.Role.choices],
        help_text="Only main calls make the transcript. A mark outranks the bot's labels.",
    )

    def __init__(self, agent: Agent, data: QueryDict | None) -> None:
        super().__init__(data, initial={"name": agent.name, "role": agent.role})
        self.agent = agent

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name == self.agent.name:
            return name
        if name.lower() in (MAIN_AGENT, UNNAMED_AGENT) or name.startswith(OWN_AGENT_PREFIX):
            raise forms.ValidationError(
                f"This name is reserved: spend is kept under “{MAIN_AGENT}” for the main thread, "
                f"“{UNNAMED_AGENT}” for calls of no agent, and “{OWN_AGENT_PREFIX}…” for ctxadmin's own."
            )
        others = Agent.objects.filter(app=self.agent.app).exclude(pk=self.agent.pk)
        if any(name in (taken, *former) for taken, former in others.values_list("name", "former_names")):
            raise forms.ValidationError(
                "Another agent of this app has that name, or still has charges under it."
            )
        return name

    def save(self, author: str) -> None:
        """The caller holds the agents' lock, and read the agent under it."""
        agent = self.agent
        if "name" in self.changed_data:
            agent.former_names.append(agent.name)
        agent.name, agent.role, agent.edited_by = self.cleaned_data["name"], self.cleaned_data["role"], author
        agent.save(update_fields=["name", "former_names", "role", "edited_by"])
        refiling.start(agent)


class AppForm(forms.ModelForm[App]):
    class Meta:
        model = App
        fields = ["usage_only"]
