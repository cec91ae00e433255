"""A second project beside the tests' shop."""

import json


def as_project(site, name):
    """Give a site's project another name than shop."""
    site.configure(name=name)
    site.nodes = json.loads(json.dumps(site.nodes).replace("model.shop.", f"model.{name}."))
    for node in site.nodes.values():
        node["package_name"] = name
