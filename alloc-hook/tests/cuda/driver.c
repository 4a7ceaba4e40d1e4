/* Stands in for the driver: a C frame between the Rust caller and CUPTI. */
#include <stdint.h>

void inside_driver(void (*cupti)(uint32_t, const void *), uint32_t id, const void *data) {
    cupti(id, data);
}
