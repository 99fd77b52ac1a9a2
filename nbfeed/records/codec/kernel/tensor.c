/* Reads a TensorProto as tf.io.serialize_tensor writes numbers: a dtype, a shape and the content.
 * Any other field, such as a list of strings, makes it decline. */
#include "wire.h"

static enum outcome read_shape(struct span shape, struct tensor *tensor) {
    while (shape.at < shape.end) {
        struct span axis;
        uint64_t length = 0;
        if (*shape.at++ != FIELD_2 || tensor->rank == MOST_AXES) return DECLINED;
        TRY(take_contents(&shape, &axis));
        if (axis.at < axis.end) {
            if (*axis.at++ != ONE_VARINT) return DECLINED;
            TRY(take_varint(&axis, 9, &length));
        }
        if (axis.at < axis.end) return DECLINED;
        tensor->shape[tensor->rank++] = (int64_t)length;
    }
    return DECODED;
}

enum outcome read_tensor(const uint8_t *data, int64_t start, int64_t stop, struct tensor *tensor) {
    struct span proto = {data + start, data + stop}, shape, content = {proto.end, proto.end};
    uint64_t dtype;
    if (proto.at == proto.end || *proto.at++ != ONE_VARINT) return DECLINED;
    TRY(take_varint(&proto, 4, &dtype));
    if (proto.at == proto.end || *proto.at++ != FIELD_2) return DECLINED;
    TRY(take_contents(&proto, &shape));
    tensor->rank = 0;
    TRY(read_shape(shape, tensor));
    if (proto.at < proto.end) {
        if (*proto.at++ != FIELD_4) return DECLINED;
        TRY(take_contents(&proto, &content));
    }
    tensor->dtype = (int64_t)dtype;
    tensor->content_start = content.at - data;
    tensor->content_size = content.end - content.at;
    return proto.at == proto.end ? DECODED : DECLINED;
}
