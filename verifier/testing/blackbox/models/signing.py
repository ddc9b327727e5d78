"""Signs requests with AWS Signature Version 4."""

import os
import re
from collections.abc import Callable, Mapping

from frontends.extras import require
from verifier.testing.blackbox.models.secrets import Secrets

Signer = Callable[[str, str, Mapping[str, str], bytes], Mapping[str, str]]
"""A function that returns the signed headers, given the method, the URL, the other headers and the body."""

_SERVICES = {".execute-api.": "execute-api", ".lambda-url.": "lambda", "bedrock-runtime": "bedrock"}
"""The AWS service to sign for, by a substring of the host. Any other host is taken to be SageMaker."""


def region_of(host: str) -> str | None:
    """Return the AWS region if the host is one of SageMaker's, which require signed requests, and otherwise None."""
    named = re.search(r"sagemaker(?:-fips)?\.([\w-]+)\.(vpce\.)?amazonaws\.com(\.cn)?$", host)
    return named[1] if named else None


def aws_signer(host: str, region: str, secrets: Secrets) -> Signer:
    """Return a signer with keys from environment variables only: no file is read, and no other host is asked."""
    require("sagemaker")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    keys = [secrets.variable(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    token = secrets.variable("AWS_SESSION_TOKEN") if os.environ.get("AWS_SESSION_TOKEN") else None
    service = next((name for part, name in _SERVICES.items() if part in host), "sagemaker")
    signature = SigV4Auth(Credentials(*keys, token), service, region)

    def sign(method: str, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        request = AWSRequest(method, url, dict(headers), body)
        signature.add_auth(request)
        return dict(request.headers.items())

    return sign
