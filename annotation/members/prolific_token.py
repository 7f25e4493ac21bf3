"""The signed token that some Prolific workspaces add to a study's link."""

from functools import cache
from typing import Any

import jwt
from django.conf import settings

ISSUER = "https://www.prolific.com"
_CLOCK_SKEW_SECONDS = 30


@cache
def _get_key_client(url: str) -> jwt.PyJWKClient:
    return jwt.PyJWKClient(url, lifespan=3600, timeout=5)


def verify_token(token: str, study_url: str) -> dict[str, Any] | None:
    """Return the ids signed for `study_url`, or None. Raise ConnectionError if no keys can be fetched."""
    try:
        claims = jwt.decode(
            token,
            _get_key_client(settings.PROLIFIC_KEYS_URL).get_signing_key_from_jwt(token),
            algorithms=["RS256"],
            issuer=ISSUER,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "aud", "prolific"], "verify_aud": False},
        )
    except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, ValueError) as error:
        raise ConnectionError from error
    except jwt.PyJWTError:
        return None
    # The audience is the URL as the researcher entered it, which may include a query string.
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    is_for_study = any(str(url).partition("?")[0].rstrip("/") == study_url.rstrip("/") for url in audiences)
    return claims["prolific"] if is_for_study and isinstance(claims["prolific"], dict) else None
