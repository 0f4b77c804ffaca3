import json

from vasculum.cli.options import Json


def networks(as_json: Json = False) -> None:
    """List the architectures that can be trained.

    Example: vasculum networks --json
    """
    from vasculum.networks.registry import NETWORKS, build_network, measure_network

    sizes = {name: measure_network(build_network(name, shapes_only=True)[0]) for name in NETWORKS}
    if as_json:
        listed = [{"name": n, "parameters": p, "gmac": round(g, 2)} for n, (p, g) in sizes.items()]
        print(json.dumps(listed, indent=2))
        return
    print(f"{'Network':<20}{'Parameters':>12}{'GMAC':>8}")
    for name, (parameters, gmac) in sizes.items():
        print(f"{name:<20}{parameters:>12,}{gmac:>8.1f}")
    print("\nGMAC counts convolutions on one 592 x 592 image.")
    print("A suffix sets another base width, as in msaf-unet-16.")
