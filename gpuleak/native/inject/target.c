#include "target.h"

#include "core/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define MOST_IMAGE_BYTES ((word)16 << 30)

static bool parse_region(const char *text, struct region *region) {
    struct maps_line line = parse_maps_line(text);
    *region = (struct region){.start = line.start,
                              .end = line.end,
                              .offset = line.offset,
                              .is_executable = line.permissions[2] == 'x',
                              .path = strndup(line.path, strcspn(line.path, "\n"))};
    return region->path;
}

int open_target(struct target *target, pid_t pid) {
    char path[64];
    *target = (struct target){.pid = pid};
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    target->memory = open(path, O_RDWR | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = target->memory < 0 ? NULL : fopen(path, "re");
    if (!maps)
        return errno;
    target->regions = calloc(MOST_REGIONS, sizeof *target->regions);
    char *line = NULL;
    size_t capacity = 0;
    while (target->regions && target->region_count < MOST_REGIONS &&
           getline(&line, &capacity, maps) > 0)
        target->region_count += parse_region(line, &target->regions[target->region_count]);
    free(line);
    fclose(maps);
    return target->region_count ? 0 : ESRCH;
}

void close_target(struct target *target) {
    for (size_t index = 0; index < target->region_count; index++) {
        struct image *image = target->regions[index].image;
        if (image)
            munmap(image->mapping, image->mapping_bytes);
        free(image);
        free(target->regions[index].path);
    }
    free(target->regions);
    if (target->memory >= 0)
        close(target->memory);
}

bool read_target(const struct target *target, word address, void *into, size_t size) {
    return pread(target->memory, into, size, (off_t)address) == (ssize_t)size;
}

bool write_target(const struct target *target, word address, const void *from, size_t size) {
    return pwrite(target->memory, from, size, (off_t)address) == (ssize_t)size;
}

const struct region *region_at(const struct target *target, word address) {
    for (size_t index = 0; index < target->region_count; index++)
        if (address >= target->regions[index].start && address < target->regions[index].end)
            return &target->regions[index];
    return NULL;
}

/* The module's file, if it still is the one that was loaded. */
static int open_image_file(const struct target *target, const char *path, const char *first_page) {
    char text[PATH_MAX + 32];
    snprintf(text, sizeof text, "/proc/%d/root%s", target->pid, path);
    int file = open(text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file >= 0 &&
        (pread(file, text, PAGE_BYTES, 0) != PAGE_BYTES || memcmp(text, first_page, 1024) != 0)) {
        close(file);
        return -1;
    }
    return file;
}

/* In a copy from memory, the loader has made the table's addresses absolute. */
static void undo_relocation(const struct image *image) {
    const Elf64_Phdr *header = find_header(&image->local, PT_DYNAMIC);
    Elf64_Dyn *entry = header ? (Elf64_Dyn *)(image->local.bias + header->p_vaddr) : NULL;
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_un.d_ptr >= image->remote_bias)
            entry->d_un.d_ptr -= image->remote_bias;
}

/* Mapping the file costs nothing until a page is read. Memory has what is deleted or hidden. */
static void fill_image(const struct target *target, struct image *image, const char *first_page) {
    const Elf64_Ehdr *head = (const void *)first_page;
    const Elf64_Phdr *headers = (const void *)(first_page + head->e_phoff);
    int file = open_image_file(target, image->local.path, first_page);
    for (const Elf64_Phdr *each = headers; each < headers + head->e_phnum; each++) {
        word skew = each->p_vaddr % PAGE_BYTES;
        char *start = (char *)(image->local.bias + each->p_vaddr - skew);
        if (each->p_type != PT_LOAD ||
            (file >= 0 && mmap(start, each->p_filesz + skew, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                               file, (off_t)(each->p_offset - skew)) != MAP_FAILED))
            continue;
        read_target(target, image->remote_bias + each->p_vaddr - skew, start,
                    each->p_filesz + skew);
    }
    if (file < 0)
        undo_relocation(image);
    else
        close(file);
}

static struct image *load_image(const struct target *target, const struct region *first) {
    _Alignas(8) char page[PAGE_BYTES];
    const Elf64_Ehdr *head = (const void *)page;
    if (!read_target(target, first->start, page, sizeof page) ||
        memcmp(page, ELFMAG "\2", SELFMAG + 1) != 0 || head->e_phoff > PAGE_BYTES ||
        head->e_phoff + (head->e_phnum * sizeof(Elf64_Phdr)) > PAGE_BYTES)
        return NULL;
    const Elf64_Phdr *headers = (const void *)(page + head->e_phoff);
    word low = UINT64_MAX;
    word high = 0;
    for (const Elf64_Phdr *each = headers; each < headers + head->e_phnum; each++) {
        if (each->p_type == PT_LOAD) {
            low = each->p_vaddr < low ? each->p_vaddr & ~(word)(PAGE_BYTES - 1) : low;
            high = each->p_vaddr + each->p_memsz > high ? each->p_vaddr + each->p_memsz : high;
        }
    }
    if (high <= low || high - low > MOST_IMAGE_BYTES)
        return NULL;
    struct image *image = malloc(sizeof *image);
    char *mapping = mmap(NULL, high - low, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!image || mapping == MAP_FAILED) {
        free(image);
        return NULL;
    }
    struct module local = {first->path, (word)mapping - low,
                           (const void *)(mapping + head->e_phoff), head->e_phnum};
    *image = (struct image){local, first->start - low, mapping, high - low};
    fill_image(target, image, page);
    return image;
}

const struct image *image_at(struct target *target, word address) {
    const struct region *found = region_at(target, address);
    if (!found || !*found->path)
        return NULL;
    for (size_t index = found - target->regions + 1; index--;) {
        struct region *region = &target->regions[index];
        if (region->offset || strcmp(region->path, found->path) != 0)
            continue;
        if (!region->image)
            region->image = load_image(target, region);
        /* Two segments of a small module may both begin in its first page. */
        if (region->image && (!index || strcmp(region[-1].path, found->path) != 0 ||
                              region[-1].offset || region[-1].end != region->start))
            return region->image;
    }
    return NULL;
}

const struct image *image_named(struct target *target, const char *file_prefix) {
    for (size_t index = 0; index < target->region_count; index++) {
        const struct region *region = &target->regions[index];
        if (region->is_executable &&
            module_is_named(&(struct module){.path = region->path}, file_prefix))
            return image_at(target, region->start);
    }
    return NULL;
}

word remote_symbol(const struct image *image, const char *name) {
    word local = image ? (word)symbol_in(&image->local, name) : 0;
    return local ? local - image->local.bias + image->remote_bias : 0;
}
