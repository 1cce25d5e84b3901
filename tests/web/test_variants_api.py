import asyncio

import pytest
from copied_template import rulings, send_template_and_copies

from smsfilter.producer import AsyncClient, BadPolicyError


def test_variants_are_listed_in_pages_and_ruled_on_over_http(taught):
    ids, http = send_template_and_copies(taught), taught.serve()

    def listed(name, **query):
        found = http.get(f"/v1/campaigns/{ids[name]}", params=query).json()
        return [one["id"] for one in found["variants"]], found["variant_count"]

    def rule(name, **body):
        return http.post(f"/v1/campaigns/{ids[name]}/label", json={"label": "spam"} | body)

    assert listed("campaign", offset=1, limit=2) == ([ids["copy"], ids["next"]], 4)
    assert listed("inside", limit=1) == ([ids["inside"]], 4)
    assert listed("campaign", standing="established") == ([ids["bank"]], 1)
    assert http.get(f"/v1/campaigns/{ids['campaign']}?standing=old").status_code == 422
    assert http.get(f"/v1/campaigns/{ids['campaign']}-0").status_code == 404
    assert http.get("/v1/messages/copy1").json()["imitates"] == ids["bank"]
    assert http.get("/v1/messages?id=copy1").json()["messages"][0]["imitates"] == ids["bank"]

    guess = rule("campaign")
    assert (guess.status_code, len(guess.json()["variants"])) == (409, 4)
    assert rule("copy", dryrun=True).status_code == 422
    tried = rule("copy", dry_run=True).json()
    assert (tried["reaches"], tried["spares"], tried["is_whole"]) == (
        [ids["copy"], ids["next"]],
        [ids["bank"], ids["inside"]],
        False,
    )
    assert rulings(taught, ids) == {}
    assert rule("copy").json()["reaches"] == tried["reaches"]
    assert rulings(taught, ids) == {"copy": "spam"}


def test_the_async_client_rules_on_a_variant(taught):
    ids = send_template_and_copies(taught)

    async def rule():
        async with AsyncClient(taught.url) as client:
            with pytest.raises(BadPolicyError) as guess:
                await client.campaigns.label(ids["campaign"], "ham")
            assert len(guess.value.variants) == 4
            tried = await client.campaigns.label(ids["copy"], "spam", dry_run=True)
            assert tried.reaches == [ids["copy"], ids["next"]]
            await client.campaigns.label(ids["inside"], "ham")

    asyncio.run(rule())
    assert rulings(taught, ids) == {"inside": "ham"}
