/* The core functions that need more translation than the API table describes, or that the other MPI
 * allows more of. The entry points of MPICH's and Open MPI's ABI call these wrappers in their
 * place. */
#pragma once

#define kn_abi_get_version kn_foreign_abi_get_version
#define kn_comm_get_attr kn_foreign_comm_get_attr
#define kn_error_class kn_foreign_error_class
#define kn_error_string kn_foreign_error_string
#define kn_get_library_version kn_foreign_get_library_version
#define kn_get_version kn_foreign_get_version
#define kn_grequest_start kn_foreign_grequest_start
#define kn_group_translate_ranks kn_foreign_group_translate_ranks
#define kn_info_get_nthkey kn_foreign_info_get_nthkey
#define kn_lookup_name kn_foreign_lookup_name
#define kn_object_get_name kn_foreign_object_get_name
#define kn_type_create_darray kn_foreign_type_create_darray
#define kn_type_create_struct kn_foreign_type_create_struct
#define kn_type_get_contents kn_foreign_type_get_contents
#define kn_type_get_contents_c kn_foreign_type_get_contents_c
#define kn_win_get_attr kn_foreign_win_get_attr

/* collectives.c */
#define kn_allgather kn_foreign_allgather
#define kn_allgatherv kn_foreign_allgatherv
#define kn_allreduce kn_foreign_allreduce
#define kn_alltoall kn_foreign_alltoall
#define kn_alltoallv kn_foreign_alltoallv
#define kn_alltoallw kn_foreign_alltoallw
#define kn_exscan kn_foreign_exscan
#define kn_gather kn_foreign_gather
#define kn_gatherv kn_foreign_gatherv
#define kn_neighbor_allgather kn_foreign_neighbor_allgather
#define kn_neighbor_allgatherv kn_foreign_neighbor_allgatherv
#define kn_neighbor_alltoall kn_foreign_neighbor_alltoall
#define kn_neighbor_alltoallv kn_foreign_neighbor_alltoallv
#define kn_neighbor_alltoallw kn_foreign_neighbor_alltoallw
#define kn_reduce kn_foreign_reduce
#define kn_reduce_local kn_foreign_reduce_local
#define kn_reduce_scatter kn_foreign_reduce_scatter
#define kn_reduce_scatter_block kn_foreign_reduce_scatter_block
#define kn_scan kn_foreign_scan
#define kn_scatter kn_foreign_scatter
#define kn_scatterv kn_foreign_scatterv

/* The files named leniency.c. */
#define kn_cart_get kn_foreign_cart_get
#define kn_comm_remote_size kn_foreign_comm_remote_size
#define kn_dist_graph_create_adjacent kn_foreign_dist_graph_create_adjacent
#define kn_start kn_foreign_start
#define kn_unpack kn_foreign_unpack
#if KN_OPENMPI
#define kn_bsend kn_foreign_bsend
#define kn_cancel kn_foreign_cancel
#define kn_cart_coords kn_foreign_cart_coords
#define kn_compare_and_swap kn_foreign_compare_and_swap
#define kn_ibsend kn_foreign_ibsend
#define kn_type_create_resized kn_foreign_type_create_resized
#define kn_win_flush kn_foreign_win_flush
#define kn_win_flush_all kn_foreign_win_flush_all
#define kn_win_free kn_foreign_win_free
#else
#define kn_cart_create kn_foreign_cart_create
#define kn_comm_split kn_foreign_comm_split
#define kn_dims_create kn_foreign_dims_create
#define kn_type_create_subarray kn_foreign_type_create_subarray
#define kn_win_detach kn_foreign_win_detach
#endif

#if KN_OPENMPI
#define kn_comm_split_type kn_foreign_comm_split_type
#endif
