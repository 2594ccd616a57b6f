from tests.support import wait_until


def call(client, method, path, body=None, expect=200, **keys):
    response = client.request(method, f"/api/v1{path}", json=body, **keys)
    assert response.status_code == expect, response.text
    return response.json() if response.content else None


def queue(client, plan, body=None, **keys):
    return call(client, "POST", f"/plans/{plan}/executions", body, 201, **keys)["id"]


def ended(client, id):
    return wait_until(lambda: (found := call(client, "GET", f"/executions/{id}"))["end_time"] and found)


def walk(client, path, limit, **query):
    items, after = [], None
    while True:
        page = call(client, "GET", path, params={"limit": limit, "after": after, **query})
        items += page["items"]
        if (after := page["next"]) is None:
            return items
