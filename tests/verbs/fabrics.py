"""The variables that keep each library to one way over rxe0, for any MPI."""

# On Soft-RoCE, UCX's wire-up gets no answer over the GID of the IPv4 address.
UCX_ON_SOFT_ROCE = {"UCX_IB_GID_INDEX": "0"}
UCX = {**UCX_ON_SOFT_ROCE, "UCX_NET_DEVICES": "rxe0:1"}
# Each has Koine's transport, and the library's variables. They leave the library no TCP.
FABRICS = {
    "rc": ("ucx", {**UCX, "UCX_TLS": "rc"}),
    "ud": ("ucx", {**UCX, "UCX_TLS": "ud"}),
    "verbs": ("ofi", {"FI_PROVIDER": "verbs", "FI_VERBS_IFACE": "eth0"}),
}
