"""django-oauth-toolkit on loopback, at /o/, with one user who is always signed in to its pages.

Usage: oauth_provider.py PORT FOLDER
Its clients are device-public, device-confidential, code-public and code-confidential.
"""
import sys

import django
from django.conf import settings

PORT, FOLDER = int(sys.argv[1]), sys.argv[2]


def as_ada(get_response):
    def handle(request):
        request.user = ada
        return get_response(request)

    return handle


settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIDDLEWARE=[f"{__name__}.as_ada"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    STATIC_URL="/static/",
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": f"{FOLDER}/provider.db",
            "OPTIONS": {"init_command": "PRAGMA synchronous = OFF"},
        }
    },
    # Creating the tables directly, and a cheap hash for client secrets, save seconds.
    MIGRATION_MODULES={"auth": None, "contenttypes": None, "oauth2_provider": None},
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    OAUTH2_PROVIDER={
        "OAUTH_DEVICE_VERIFICATION_URI": f"http://127.0.0.1:{PORT}/o/device/",
        "ACCESS_TOKEN_EXPIRE_SECONDS": 3600,
        "PKCE_REQUIRED": True,
        "ROTATE_REFRESH_TOKEN": True,
    },
)
django.setup()

from wsgiref.simple_server import make_server

from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path
from oauth2_provider.models import Application
from oauth2_provider.oauth2_backends import get_oauthlib_core


def me(request):
    is_valid, verified = get_oauthlib_core().verify_request(request, scopes=[])
    if not is_valid:
        return HttpResponse(status=401)
    return HttpResponse(f"{verified.user.username} {verified.access_token.scope}")


urlpatterns = [path("o/", include("oauth2_provider.urls")), path("me", me)]

call_command("migrate", run_syncdb=True, verbosity=0)
ada = User.objects.create(username="ada")
for flow, grant in [("device", Application.GRANT_DEVICE_CODE), ("code", Application.GRANT_AUTHORIZATION_CODE)]:
    for kind in ["public", "confidential"]:
        Application.objects.create(
            client_id=f"{flow}-{kind}",
            client_secret="open sesame+1",
            client_type=kind,
            authorization_grant_type=grant,
            redirect_uris="http://127.0.0.1/back",
        )
make_server("127.0.0.1", PORT, get_wsgi_application()).serve_forever()
