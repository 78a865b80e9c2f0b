/* MPI_File_set_view, and the calls that ask about the view. */
#include "base/error.h"
#include "core_api.h"
#include "io/file.h"
#include "wireup/proof.h"

/* `type` is as it lies in the file. */
static int check_order(const struct kn_file *file, const char *name, struct kn_type *type)
{
    if (!type->size)
        return MPI_SUCCESS;
    if (type->true_lb < 0 || type->extent < 0)
        return kn_fail(MPI_ERR_IO, "%s has a negative displacement or extent", name);
    const struct kn_layout *layout = type->compiled.element.layout;
    if (!layout || layout->reach)
        return MPI_SUCCESS;
    if (!layout->sorted)
        return kn_fail(MPI_ERR_IO, "the displacements in %s must not decrease", name);
    if (!(file->amode & MPI_MODE_RDONLY))
        return kn_fail(MPI_ERR_IO, "%s overlaps itself, which needs MPI_MODE_RDONLY", name);
    return MPI_SUCCESS;
}

static int check_displacement(const struct kn_file *file, MPI_Offset displacement)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    if (sequential ? displacement == MPI_DISPLACEMENT_CURRENT : displacement >= 0)
        return MPI_SUCCESS;
    return kn_fail(MPI_ERR_ARG, "disp is %lld, but %s", (long long)displacement,
                   sequential ? "MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT"
                              : "may be negative or MPI_DISPLACEMENT_CURRENT only with "
                                "MPI_MODE_SEQUENTIAL");
}

/* Fills in the rest of a view from what the user gave. */
static int fill_in(struct kn_file *file, struct kn_file_view *view, const char *datarep)
{
    KN_TRY(kn_file_wait_for_accesses(file));
    KN_TRY(check_displacement(file, view->displacement));
    KN_TRY(kn_datarep_find(datarep, &view->datarep));
    struct kn_type *etype;
    KN_TRY(kn_datarep_store_type(view->datarep, view->etype, &etype));
    view->etype_bytes = etype->size;
    int rc = check_order(file, "etype", etype);
    kn_release(etype);
    KN_TRY(rc);
    struct kn_type *stored_filetype;
    KN_TRY(kn_datarep_store_type(view->datarep, view->filetype, &stored_filetype));
    view->stored_filetype = stored_filetype;
    if (view->etype_bytes ? stored_filetype->size % view->etype_bytes : stored_filetype->size)
        return kn_fail(MPI_ERR_TYPE,
                       "filetype has %lld bytes, which is no whole number of etypes of %lld",
                       (long long)stored_filetype->size, (long long)view->etype_bytes);
    /* An empty etype can measure only an empty filetype. */
    view->etype_bytes = KN_MAX(view->etype_bytes, 1);
    return check_order(file, "filetype", stored_filetype);
}

static int find_current_displacement(struct kn_file *file, MPI_Offset *displacement)
{
    MPI_Offset current;
    int rc = kn_shared_pointer_advance(file, 0, &current);
    if (rc == MPI_SUCCESS)
        rc = kn_file_view_byte_offset(&file->view, current, displacement);
    return kn_file_agree(file->comm, rc);
}

int kn_file_set_view(struct kn_file *fh, MPI_Offset disp, struct kn_type *etype,
                     struct kn_type *filetype, const char *datarep, struct kn_info *info)
{
    struct kn_file_view view = {disp, kn_retain(etype), .filetype = kn_retain(filetype)};
    int rc = fill_in(fh, &view, datarep);
    rc = kn_file_agree_on(fh->comm, rc, "datarep",
                          rc ? 0 : (int64_t)kn_hash_text(0, kn_datarep_name(view.datarep)));
    if (rc == MPI_SUCCESS && disp == MPI_DISPLACEMENT_CURRENT)
        rc = find_current_displacement(fh, &view.displacement);
    kn_file_view_release(rc == MPI_SUCCESS ? &fh->view : &view);
    KN_TRY(rc);
    fh->view = view;
    fh->pointer = 0;
    if (kn_file_is_rank_0(fh))
        kn_shared_pointer_set(fh, 0);
    return kn_hints_update(fh, info);
}

int kn_file_get_view(struct kn_file *fh, MPI_Offset *disp, struct kn_type **etype,
                     struct kn_type **filetype, char *datarep)
{
    *disp = fh->view.displacement;
    *etype = kn_type_hand_out(fh->view.etype);
    *filetype = kn_type_hand_out(fh->view.filetype);
    stpcpy(datarep, kn_datarep_name(fh->view.datarep));
    return MPI_SUCCESS;
}

int kn_file_get_type_extent(struct kn_file *fh, struct kn_type *datatype, MPI_Count *extent)
{
    struct kn_type *stored;
    KN_TRY(kn_datarep_store_type(fh->view.datarep, datatype, &stored));
    *extent = stored->extent;
    kn_release(stored);
    return MPI_SUCCESS;
}

int kn_file_get_byte_offset(struct kn_file *fh, MPI_Offset offset, MPI_Offset *disp)
{
    return kn_file_view_byte_offset(&fh->view, offset, disp);
}
