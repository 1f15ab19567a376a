"""The tokens with which either client logs in, for OIDC and for AWS MSK IAM."""

from functools import partial

from monitor.common.errors import InputError, ServiceError
from monitor.config.kafka import SaslSettings
from monitor.events.tokens import OidcClient, Token, TokenCache


def token_source(sasl: SaslSettings | None) -> TokenCache | None:
    """Asks for nothing yet. Raises `InputError` if a secret or the `aws` extra is missing."""
    if sasl and sasl.oidc:
        return TokenCache(OidcClient(sasl.oidc).fetch)
    if sasl and sasl.aws_iam:
        try:
            import aws_msk_iam_sasl_signer  # noqa: F401
        except ImportError as error:
            raise InputError(f"kafka.sasl.aws_iam needs an extra; install tidegauge[aws] ({error})") from None
        return TokenCache(partial(_sign_for_msk, sasl.aws_iam.region))
    return None


def _sign_for_msk(region: str) -> Token:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

    try:
        value, expires_at_millis = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # The signer uses the credentials without checking that there are any.
        raise ServiceError("no token for AWS IAM: no AWS credentials were found") from None
    except Exception as error:
        raise ServiceError(f"no token for AWS IAM: {error}") from None
    return Token(value, expires_at_millis / 1000)
