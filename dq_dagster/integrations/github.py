"""Keeping one comment on a GitHub pull request up to date."""

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import requests

from dq_dagster.errors import DqError, SettingsError

_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30
_ADVICE = {
    401: "Check that the token has not expired.",
    403: "Give the token write access to pull requests.",
    404: "Check the repository and the number, and that the token can see them.",
}


class CommentError(DqError):
    """GitHub did not take the comment."""


def token_in_environment() -> str | None:
    return (os.environ.get("DQ_GITHUB_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip() or None


@dataclass(frozen=True)
class PullRequest:
    repository: str
    number: int
    token: str = field(repr=False)
    api_url: str = "https://api.github.com"

    @classmethod
    def from_environment(cls, repository: str | None = None, number: int | None = None) -> "PullRequest":
        """What is not given comes from our own variables, Dagster+'s or GitHub Actions'."""
        env, token = os.environ, token_in_environment()
        repository = (
            repository
            or env.get("DQ_GITHUB_REPOSITORY")
            or env.get("DAGSTER_CLOUD_GIT_REPO")
            or env.get("GITHUB_REPOSITORY")
        )
        in_actions = re.fullmatch(r"refs/pull/(\d+)/\w+", env.get("GITHUB_REF", ""))
        given = str(
            number
            or env.get("DQ_PULL_REQUEST")
            or env.get("DAGSTER_CLOUD_PULL_REQUEST_ID")
            or (in_actions and in_actions[1])
        )
        if not token or not re.fullmatch(r"[!-~]+", token):
            raise SettingsError("A comment needs a token that may write to pull requests, in GITHUB_TOKEN.")
        if not repository or not re.fullmatch(r"[\w-]+/[\w.-]+", repository):
            raise SettingsError("A comment needs the repository. Set DQ_GITHUB_REPOSITORY to owner/name.")
        if not given.isdecimal():
            raise SettingsError("A comment needs the pull request. Set DQ_PULL_REQUEST to its number.")
        return cls(repository, int(given), token, (env.get("GITHUB_API_URL") or cls.api_url).rstrip("/"))

    def keep_comment(self, text: str, project: str) -> str:
        """Post the text, or put it in place of this dbt project's earlier comment. Gives the comment's address."""
        marker = f"<!-- dq diff: {project} -->"
        body = {"body": f"{marker}\n{text}"}
        # A reply that quotes the comment starts with ">", and so is never taken for it.
        ours = (comment for comment in self._comments() if str(comment.get("body")).startswith(marker))
        if earlier := next(ours, None):
            saved = self._call("PATCH", f"issues/comments/{earlier['id']}", json=body)
        else:
            saved = self._call("POST", f"issues/{self.number}/comments", json=body)
        return str(saved.get("html_url") or f"{self.repository}#{self.number}")

    def _comments(self) -> Iterator[dict[str, Any]]:
        for page in itertools.count(1):
            found = self._call(
                "GET", f"issues/{self.number}/comments", params={"per_page": _PAGE_SIZE, "page": page}
            )
            yield from found
            if len(found) < _PAGE_SIZE:
                return

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given as `auth`, since requests would put a login from ~/.netrc in place of a plain header."""
        request.headers["Authorization"] = f"Bearer {self.token}"
        return request

    def _call(self, method: str, path: str, **arguments: Any) -> Any:
        failure = f"Could not comment on {self.repository}#{self.number}"
        headers = {"Accept": "application/vnd.github+json"}
        url = f"{self.api_url}/repos/{self.repository}/{path}"
        try:
            response = requests.request(
                method, url, headers=headers, auth=self._sign, timeout=_TIMEOUT_SECONDS, **arguments
            )
            if response.ok:
                return response.json()
        except requests.RequestException as error:
            raise CommentError(
                f"{failure}: no usable answer from GitHub ({type(error).__name__}). Try again."
            ) from None
        advice = _ADVICE.get(response.status_code, "Try again.")
        raise CommentError(f"{failure}: GitHub answered {response.status_code} {response.reason}. {advice}")
