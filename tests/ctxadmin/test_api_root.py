from django.test import Client


def test_the_api_reference_needs_a_sign_in(db, admin_client):
    assert Client().get("/api/docs").status_code == 302
    assert admin_client.get("/api/docs").status_code == 200
