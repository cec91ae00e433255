"""What the environment says about where this run takes place."""

import os

#: Platforms that start each run in a fresh container or checkout, by a variable that each sets.
THROWAWAY_PLATFORMS = {
    "DAGSTER_CLOUD_DEPLOYMENT_NAME": "Dagster+",
    # A runner of one's own counts too, as actions/checkout deletes the files that git ignores.
    "GITHUB_ACTIONS": "GitHub Actions",
    "GITLAB_CI": "GitLab CI",
    "CIRCLECI": "CircleCI",
    "K_SERVICE": "Cloud Run",
    "CLOUD_RUN_JOB": "Cloud Run",
    "CLOUD_RUN_WORKER_POOL": "Cloud Run",
    "CONTAINER_APP_JOB_EXECUTION_NAME": "Azure Container Apps",
    "AWS_LAMBDA_FUNCTION_NAME": "AWS Lambda",
    "ECS_CONTAINER_METADATA_URI_V4": "ECS",
    "ECS_CONTAINER_METADATA_URI": "ECS",
    "KUBERNETES_SERVICE_HOST": "Kubernetes",
}


def branch_deployment() -> str | None:
    """The name of the Dagster+ branch deployment that this is, if it is one."""
    if os.environ.get("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT") != "1":
        return None
    return os.environ.get("DAGSTER_CLOUD_DEPLOYMENT_NAME") or "branch"


def throwaway_platform() -> str | None:
    """The platform's name, if files that one run writes are known to be gone by the next."""
    return next((name for variable, name in THROWAWAY_PLATFORMS.items() if os.environ.get(variable)), None)
