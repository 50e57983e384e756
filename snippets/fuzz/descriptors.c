/* Gives each fork of a parked server sockets and epoll sets of its own, under the numbers that the server knows.
   A fork would otherwise share them with every other, and find its connection used up. */
#include "shim.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_INTERESTS 256

/* A channel is a pipe or a pair of sockets, by which a server wakes itself. Forks share it, and find it empty. */
enum kind { SHARED, CHANNEL, EPOLL, LISTENER, CONNECTION };

/* The port has the same place in both families. */
union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

static struct file {
    enum kind kind;
    /* `listener` is the one that accepted a connection. */
    int listener, stand_in;
    union address own, of_stand_in;
} files[MOST_FILES];

static struct interest {
    int epoll, file;
    struct epoll_event event;
} interests[MOST_INTERESTS];
static int interest_count;

/* Reads a file of /proc, whose name has a number in it. Returns 0 unless `text` holds all of it. */
int read_proc(const char *pattern, int number, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, pattern, number, number);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    size_t length = 0;
    ssize_t more;
    while ((more = read(file, text + length, size - 1 - length)) > 0)
        length += more;
    close(file);
    text[length] = 0;
    return more == 0 && length < size - 1;
}

/* Each line has the form "tfd: 4 events: 19 data: 60600000f0e0". */
static int note_interests(int epoll)
{
    static char text[MOST_INTERESTS * 128];
    if (!read_proc("/proc/self/fdinfo/%d", epoll, text, sizeof text))
        return 0;
    for (char *at = text; (at = strstr(at, "tfd:"));) {
        if (interest_count == MOST_INTERESTS)
            return 0;
        struct interest *it = &interests[interest_count++];
        it->epoll = epoll;
        it->file = strtol(at + strlen("tfd:"), &at, 10);
        it->event.events = strtoul(at + strlen(" events:"), &at, 16);
        it->event.data.u64 = strtoull(at + strlen(" data:"), &at, 16);
    }
    return 1;
}

static int option(int file, int name)
{
    int value = 0;
    getsockopt(file, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static int unread(int file)
{
    int count = 0;
    ioctl(file, FIONREAD, &count);
    return count;
}

static int note_socket(int file)
{
    struct file *it = &files[file];
    if (option(file, SO_DOMAIN) == AF_UNIX) {
        struct ucred peer = {0};
        getsockopt(file, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
        it->kind = CHANNEL;
        return peer.pid == getpid() && !option(file, SO_ACCEPTCONN) && !unread(file);
    }
    it->kind = option(file, SO_ACCEPTCONN) ? LISTENER : CONNECTION;
    return option(file, SO_PROTOCOL) == IPPROTO_TCP && !getsockname(file, &it->own.any, &(socklen_t){sizeof it->own});
}

static int note_file(int file)
{
    struct stat about;
    char path[64], name[64] = {0};
    if (fstat(file, &about))
        return 1;
    if (S_ISSOCK(about.st_mode))
        return note_socket(file);
    if (S_ISFIFO(about.st_mode)) {
        files[file].kind = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY ? SHARED : CHANNEL;
        return !unread(file);
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (readlink(path, name, sizeof name - 1) < 0)
        return 0;
    if (!strcmp(name, "anon_inode:[eventpoll]")) {
        files[file].kind = EPOLL;
        return note_interests(file);
    }
    return name[0] == '/' || !strcmp(name, "anon_inode:[eventfd]") || !strcmp(name, "anon_inode:[signalfd]");
}

/* -1 for a connection that the server has made itself. */
static int listener_of(const union address *own)
{
    for (int file = 0; file < MOST_FILES; file++)
        if (is_listener(file) && files[file].own.any.sa_family == own->any.sa_family &&
            files[file].own.four.sin_port == own->four.sin_port)
            return file;
    return -1;
}

/* Returns 0 unless the process listens on a TCP port, and has nothing open that a fork cannot be given anew. */
int note_descriptors(void)
{
    int listens = 0;
    for (int file = 0; file < MOST_FILES; file++)
        if (!note_file(file))
            return 0;
    for (int file = 0; file < MOST_FILES; file++) {
        listens |= is_listener(file);
        if (is_connection(file) && (files[file].listener = listener_of(&files[file].own)) < 0)
            return 0;
    }
    return listens;
}

int is_listener(int file)
{
    return files[file].kind == LISTENER;
}

int is_connection(int file)
{
    return files[file].kind == CONNECTION;
}

/* Nothing that is sent waits for an acknowledgement. Accepted sockets inherit that. */
static int prompt_socket(int family)
{
    int file = socket(family, SOCK_STREAM, 0);
    setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return file;
}

/* The client's end of a new connection to the listener's stand-in, or -1. Closing it leaves no port in TIME_WAIT. */
int dial(int listener)
{
    const union address *address = &files[listener].of_stand_in;
    int file = prompt_socket(address->any.sa_family);
    setsockopt(file, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (!connect(file, &address->any, sizeof *address))
        return file;
    close(file);
    return -1;
}

/* On a free port of the loopback address, since the real listener keeps its own. */
static int listen_instead(struct file *it)
{
    union address *address = &it->of_stand_in;
    if (it->own.any.sa_family == AF_INET)
        address->four = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    else
        address->six = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    it->stand_in = prompt_socket(address->any.sa_family);
    return !bind(it->stand_in, &address->any, sizeof *address) && !listen(it->stand_in, SOMAXCONN) &&
           !getsockname(it->stand_in, &address->any, &(socklen_t){sizeof *address});
}

/* Before each fork. Returns 0 on failure. */
int make_stand_ins(void)
{
    char rest[512];
    for (int file = 0; file < MOST_FILES; file++) {
        while (files[file].kind == CHANNEL && unread(file) && read(file, rest, sizeof rest) > 0)
            ;
        if (is_listener(file) && !listen_instead(&files[file]))
            return 0;
    }
    for (int file = 0; file < MOST_FILES; file++) {
        struct file *it = &files[file];
        if (is_connection(file) &&
            (!add_connection(file, it->listener) || (it->stand_in = accept(files[it->listener].stand_in, NULL, NULL)) < 0))
            return 0;
    }
    return 1;
}

/* In the fork. */
void adopt_stand_ins(void)
{
    for (int file = 0; file < MOST_FILES; file++) {
        if (files[file].kind < EPOLL)
            continue;
        int stand_in = files[file].kind == EPOLL ? epoll_create1(0) : files[file].stand_in;
        fcntl(stand_in, F_SETFL, fcntl(file, F_GETFL));
        dup3(stand_in, file, fcntl(file, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
        close(stand_in);
    }
    for (struct interest *it = interests; it < interests + interest_count; it++)
        epoll_ctl(it->epoll, EPOLL_CTL_ADD, it->file, &it->event);
}

/* In the parked process. It lets go of connections at once, to see the fork close them, and of listeners only once
   the run is over, so that `dial` can reach nobody else. */
void close_stand_ins(int (*is_meant)(int file))
{
    for (int file = 0; file < MOST_FILES; file++)
        if (is_meant(file))
            close(files[file].stand_in);
}
