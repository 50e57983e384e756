
/* ---- Streams that the host has lent ----
 *
 * A FILE is full of pointers that the host's stdio will follow. So each one
 * that a thread has lent is compared with a snapshot, whenever the library has
 * had control on that thread.
 */
#ifdef CIVGUARD_KNOWS_STREAMS
extern void civguard_allocate_buffer(FILE *) CIVGUARD_OPTIONAL("_IO_doallocbuf");
extern int civguard_try_stream(FILE *) __asm__("ftrylockfile");
extern void civguard_unlock_stream(FILE *) __asm__("funlockfile");

/* Of `_flags`: those that stay while a stream is open, the one for a buffer that is not freed, and the one for ungetc. */
enum { CIVGUARD_LASTING = 0x7fffa0cc, CIVGUARD_KEPT_BUFFER = 1, CIVGUARD_BACKED_UP = 0x100 };

CIVGUARD_QUIET void civguard_lend_stream(struct civguard_call *call, FILE *stream)
{
    unsigned slot = 0;

    if (!stream)
        return;
    civguard_give(call, stream, 0, CIVGUARD_AS_STREAM, 0);
    while (slot < CIVGUARD_MOST_STREAMS - 1 && civguard_own.streams[slot] != (uintptr_t)stream)
        slot++;
    for (; slot > 0; slot--)
        civguard_own.streams[slot] = civguard_own.streams[slot - 1];
    civguard_own.streams[0] = (uintptr_t)stream;
    /* Else its buffer would count as the library's, with all that the host later puts in it. */
    if (civguard_allocate_buffer && !civguard_try_stream(stream)) {
        int saved = errno;

        if (!stream->_IO_buf_base && stream->_mode <= 0)
            civguard_allocate_buffer(stream);
        civguard_unlock_stream(stream);
        errno = saved;
    }
}

CIVGUARD_QUIET void civguard_save_streams(struct civguard_call *call)
{
    unsigned slot;

    for (slot = call->stream_count = 0; slot < CIVGUARD_MOST_STREAMS && civguard_own.streams[slot]; slot++) {
        uintptr_t at = civguard_own.streams[slot];

        if (civguard_was_given(call->compartment, at, 0, CIVGUARD_AS_STREAM, 0)) {
            civguard_move(&call->stream_states[call->stream_count], at, sizeof *call->stream_states);
            call->streams[call->stream_count++] = at;
        }
    }
}

CIVGUARD_QUIET int civguard_is_between(const char *low, const char *middle, const char *high)
{
    return (uintptr_t)low <= (uintptr_t)middle && (uintptr_t)middle <= (uintptr_t)high;
}

/* The area that ungetc allocates, which is freed later. */
CIVGUARD_QUIET int civguard_is_backup(struct civguard_call *call, const FILE *old, const char *start, const char *end)
{
    int was_backed_up = old->_flags & CIVGUARD_BACKED_UP;

    return !start
        || (start == (was_backed_up ? old->_IO_read_base : old->_IO_save_base) && end == (was_backed_up ? old->_IO_read_end : old->_IO_save_end))
        || (civguard_tracked(call->compartment, start, 'f') && civguard_tracked(call->compartment, start, 'w') >= (size_t)(end - start));
}

CIVGUARD_QUIET int civguard_has_sound_buffers(struct civguard_call *call, const FILE *old, const FILE *now)
{
    const char *start = now->_IO_buf_base, *end = now->_IO_buf_end;
    int is_backed_up = now->_flags & CIVGUARD_BACKED_UP;
    const char *read = is_backed_up ? now->_IO_save_base : now->_IO_read_base, *read_end = is_backed_up ? now->_IO_save_end : now->_IO_read_end;

    if ((read || read_end) && !(civguard_is_between(start, read, read_end) && civguard_is_between(read, read_end, end)))
        return 0;
    return civguard_is_between(now->_IO_read_base, now->_IO_read_ptr, is_backed_up || now->_IO_read_ptr <= read_end ? now->_IO_read_end : end)
        && (is_backed_up ? civguard_is_backup(call, old, now->_IO_read_base, now->_IO_read_end) : civguard_is_backup(call, old, now->_IO_save_base, now->_IO_save_end))
        && (!(now->_IO_write_base || now->_IO_write_ptr || now->_IO_write_end)
            || (civguard_is_between(start, now->_IO_write_base, now->_IO_write_ptr) && civguard_is_between(start, now->_IO_write_ptr, end)
                && civguard_is_between(start, now->_IO_write_end, end)));
}

CIVGUARD_QUIET int civguard_is_sound_stream(struct civguard_call *call, uintptr_t at, const struct civguard_stream *before)
{
    const FILE *old = &before->file, *now;
    struct civguard_stream after;
    int is_sound, is_closed;

    civguard_move(&after, at, sizeof after);
    now = &after.file;
    is_closed = now->_fileno == -1 && !now->_IO_buf_base;
    if (now->_lock != old->_lock || now->_markers != old->_markers || now->_wide_data != old->_wide_data || now->_freeres_buf != old->_freeres_buf
        || (!is_closed && (now->_fileno != old->_fileno || (now->_flags ^ old->_flags) & CIVGUARD_LASTING))
        || ((after.methods != before->methods || now->_codecvt != old->_codecvt) && !(old->_mode == 0 && now->_mode > 0)))
        return 0;
    /* The list of all streams changes when another is closed. It must not lead to one that the library has forged. */
    if (now->_chain != old->_chain && now->_chain
        && (civguard_tracked(call->compartment, now->_chain, 'w') ? civguard_tracked(call->compartment, old->_chain, 'f') : !civguard_stream((uintptr_t)now->_chain)))
        return 0;
    /* Another thread is moving the cursors. */
    if (civguard_try_stream((FILE *)at))
        return !(&civguard_is_alone && civguard_is_alone);
    civguard_move(&after, at, sizeof after);
    civguard_unlock_stream((FILE *)at);
    if (now->_IO_buf_base == old->_IO_buf_base && now->_IO_buf_end == old->_IO_buf_end)
        is_sound = is_closed || !((now->_flags ^ old->_flags) & CIVGUARD_KEPT_BUFFER);
    else if (!now->_IO_buf_base || now->_IO_buf_base == ((FILE *)at)->_shortbuf)
        is_sound = now->_IO_buf_end == now->_IO_buf_base + !!now->_IO_buf_base && (!now->_IO_buf_base || now->_flags & CIVGUARD_KEPT_BUFFER);
    else
        is_sound = (now->_flags & CIVGUARD_KEPT_BUFFER || civguard_tracked(call->compartment, now->_IO_buf_base, 'f'))
            && civguard_tracked(call->compartment, now->_IO_buf_base, 'w') >= (size_t)(now->_IO_buf_end - now->_IO_buf_base);
    return is_sound && civguard_has_sound_buffers(call, old, now);
}

CIVGUARD_QUIET int civguard_has_sound_streams(struct civguard_call *call)
{
    unsigned slot;

    for (slot = 0; slot < call->stream_count; slot++) {
        uintptr_t at = call->streams[slot];

        if (civguard_was_given(call->compartment, at, 0, CIVGUARD_AS_STREAM, 0) && !civguard_is_sound_stream(call, at, &call->stream_states[slot]))
            return 0;
    }
    return 1;
}
#else
#define civguard_lend_stream(call, stream) civguard_streams_are_checked_only_with_glibc
#define civguard_save_streams(call) (void)0
#define civguard_has_sound_streams(call) 1
#endif
