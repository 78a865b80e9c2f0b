/* Packs or unpacks a message. One walk over its fields serves both directions, so that the two
 * cannot drift apart. */
#pragma once

#include "control/bytes.h"

struct kn_codec {
    struct kn_bytes *packed; /* NULL when unpacking */
    struct kn_view rest;
};

static inline uint32_t kn_codec_number(struct kn_codec *codec, size_t value)
{
    if (!codec->packed)
        return kn_view_take_number(&codec->rest);
    kn_bytes_put_number(codec->packed, (uint32_t)value);
    return (uint32_t)value;
}

static inline void kn_codec_text(struct kn_codec *codec, const char **value)
{
    if (codec->packed)
        kn_bytes_put_text(codec->packed, *value);
    else
        *value = kn_view_take_text(&codec->rest);
}

static inline void kn_codec_words(struct kn_codec *codec, struct kn_words *value)
{
    if (codec->packed)
        kn_bytes_put_words(codec->packed, *value);
    else
        *value = kn_view_take_words(&codec->rest);
}
