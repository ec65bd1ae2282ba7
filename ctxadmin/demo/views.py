from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from ctxadmin.demo import loading


@require_POST
@permission_required("conversations.delete_conversation", raise_exception=True)
def remove(request: HttpRequest) -> HttpResponse:
    loading.remove()
    messages.success(request, "The sample data is removed. “ctxadmin load_demo --again” brings it back.")
    return redirect("overview")
