/* The driver for libfabric. */
#include "transport/ofi/resources.h"

const struct kn_driver kn_driver_ofi = {
    .environment = kn_ofi_environment,
    .registration = {kn_ofi_register_cached, kn_ofi_deregister_cached, NULL,
                     kn_fabric_request_trim},
    .bind = kn_ofi_bind,
    .open = kn_ofi_open,
    .open_worker = kn_ofi_open_worker,
    .close_worker = kn_ofi_close_worker,
    .add_buffers = kn_ofi_add_buffers,
    .connect = kn_ofi_connect,
    .close = kn_ofi_close,
    .poll = kn_ofi_poll,
    .arm = kn_ofi_arm,
    .inject = kn_ofi_inject,
    .refuse = kn_ofi_refuse,
    .send = kn_ofi_send,
    .send_in_place = kn_ofi_send_in_place,
    .expose = kn_ofi_expose,
    .read = kn_ofi_read,
    .transfer = kn_ofi_transfer,
    .atomic = kn_ofi_atomic,
    .confirm = kn_ofi_confirm,
    .register_memory = kn_ofi_register_region,
    .deregister = kn_ofi_deregister_region,
    .unpack_key = kn_ofi_unpack_key,
};
