"""The signature that SageMaker asks of each request."""

import os
import re
from collections.abc import Mapping

from frontends.extras import require
from verifier.blackbox.models.endpoint import Signer
from verifier.blackbox.models.secrets import Secrets


def sagemaker_signer(host: str, region: str | None, secrets: Secrets) -> Signer | None:
    """None for a container that is reached directly. The keys come from the environment alone."""
    named = re.search(r"sagemaker\.([\w-]+)\.(vpce\.)?amazonaws\.com", host)
    if not (region := region or (named and named[1])):
        return None
    require("sagemaker")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    keys = [secrets.variable(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    token = secrets.variable("AWS_SESSION_TOKEN") if os.environ.get("AWS_SESSION_TOKEN") else None
    signature = SigV4Auth(Credentials(*keys, token), "sagemaker", region)

    def sign(url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        request = AWSRequest("POST", url, dict(headers), body)
        signature.add_auth(request)
        return dict(request.headers.items())

    return sign
