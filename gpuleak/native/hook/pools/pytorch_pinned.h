/* PyTorch's allocator of pinned memory. It tells no one of its blocks, so the hook wraps it. */
#pragma once

/* Once, after PyTorch has begun to use a device. */
void follow_pinned_allocator(void);
