/*
 * Fault rules as people write them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_fault_syntax.h"

#include <arpa/inet.h>
#include <inttypes.h>

#include "hw/rdma/core/rdma_cm_message.h"
#include "hw/rdma/util/rdma_number.h"

#define MILLISECOND_NS 1000000
#define LONGEST_MS 3600000
#define DEFAULT_DELAY_MS 10
#define ANY UINT32_MAX
#define FAULT(name) RDMA_BIT(RDMA_FAULT_##name)
#define OP(name) RDMA_BIT(RDMA_OP_##name)
#define ON(name) RDMA_BIT(RDMA_FAULT_ON_##name)
#define REQUESTS (OP(RECV) - 1)
/* The faults that act on work requests. */
#define WORK_FAULTS (FAULT(COMPLETION_ERROR) | RDMA_STATE_FAULTS | FAULT(STALL))

/* A word, what it means, and the faults that it is for. */
typedef struct Choice {
    const char *name;
    uint32_t value;
    uint32_t faults;
} Choice;

static const Choice fault_names[] = {
    { "completion-error", RDMA_FAULT_COMPLETION_ERROR, ANY },
    { "qp-error", RDMA_FAULT_QP_ERROR, ANY },
    { "cq-error", RDMA_FAULT_CQ_ERROR, ANY },
    { "srq-error", RDMA_FAULT_SRQ_ERROR, ANY },
    { "device-fatal", RDMA_FAULT_DEVICE_FATAL, ANY },
    { "rnr", RDMA_FAULT_RNR, ANY },
    { "drop", RDMA_FAULT_DROP, ANY },
    { "delay", RDMA_FAULT_DELAY, ANY },
    { "duplicate", RDMA_FAULT_DUPLICATE, ANY },
    { "reorder", RDMA_FAULT_REORDER, ANY },
    { "corrupt", RDMA_FAULT_CORRUPT, ANY },
    { "ecn", RDMA_FAULT_ECN, ANY },
    { "stall", RDMA_FAULT_STALL, ANY },
    { "command-error", RDMA_FAULT_COMMAND_ERROR, ANY },
    { 0 },
};

/* libibverbs' names. */
static const Choice statuses[] = {
    { "loc-len-err", RDMA_STATUS_LOCAL_LENGTH, ANY },
    { "loc-qp-op-err", RDMA_STATUS_LOCAL_QP_OP, ANY },
    { "loc-prot-err", RDMA_STATUS_LOCAL_PROTECTION, ANY },
    { "wr-flush-err", RDMA_STATUS_FLUSHED, ANY },
    { "mw-bind-err", RDMA_STATUS_MEMORY_MANAGEMENT, ANY },
    { "bad-resp-err", RDMA_STATUS_BAD_RESPONSE, ANY },
    { "loc-access-err", RDMA_STATUS_LOCAL_ACCESS, ANY },
    { "rem-inv-req-err", RDMA_STATUS_REMOTE_INVALID_REQUEST, ANY },
    { "rem-access-err", RDMA_STATUS_REMOTE_ACCESS, ANY },
    { "rem-op-err", RDMA_STATUS_REMOTE_OP, ANY },
    { "retry-exc-err", RDMA_STATUS_RETRY_EXCEEDED, ANY },
    { "rnr-retry-exc-err", RDMA_STATUS_RNR_RETRY_EXCEEDED, ANY },
    { 0 },
};

static const Choice opcodes[] = {
    { "send", OP(SEND), ANY },
    { "write", OP(WRITE), ANY },
    { "read", OP(READ), ~FAULT(RNR) },
    { "atomic", OP(COMPARE_SWAP) | OP(FETCH_ADD), ~FAULT(RNR) },
    { "compare-swap", OP(COMPARE_SWAP), ~FAULT(RNR) },
    { "fetch-add", OP(FETCH_ADD), ~FAULT(RNR) },
    { "fast-reg", OP(FAST_REG), WORK_FAULTS },
    { "bind-mw", OP(BIND), WORK_FAULTS },
    { "local-inv", OP(LOCAL_INV), WORK_FAULTS },
    { "recv", OP(RECV) | OP(RECV_WRITE_IMM), WORK_FAULTS },
    { "ack", ON(ACK), RDMA_PACKET_FAULTS & ~FAULT(ECN) },
    { "read-response", ON(READ_RESPONSE), RDMA_PACKET_FAULTS },
    { "cnp", ON(CNP), RDMA_PACKET_FAULTS & ~FAULT(ECN) },
    { 0 },
};

static const Choice commands[] = {
    { "alloc-pd", ON(ALLOC_PD), ANY },
    { "reg-mr", ON(REG_MR), ANY },
    { "create-cq", ON(CREATE_CQ), ANY },
    { "create-srq", ON(CREATE_SRQ), ANY },
    { "create-qp", ON(CREATE_QP), ANY },
    { "modify-qp", ON(MODIFY_QP), ANY },
    { "alloc-mw", ON(ALLOC_MW), ANY },
    { "attach-mcast", ON(ATTACH_MCAST), ANY },
    { "resize-cq", ON(RESIZE_CQ), ANY },
    { 0 },
};

static const Choice messages[] = {
    { "req", RDMA_CM_REQ, ANY },
    { "mra", RDMA_CM_MRA, ANY },
    { "rej", RDMA_CM_REJ, ANY },
    { "rep", RDMA_CM_REP, ANY },
    { "rtu", RDMA_CM_RTU, ANY },
    { "dreq", RDMA_CM_DREQ, ANY },
    { "drep", RDMA_CM_DREP, ANY },
    { "sidr-req", RDMA_CM_SIDR_REQ, ANY },
    { "sidr-rep", RDMA_CM_SIDR_REP, ANY },
    { 0 },
};

static const Choice directions[] = {
    { "out", RDMA_BIT(RDMA_OUTGOING), ANY },
    { "in", RDMA_BIT(RDMA_INCOMING), ANY },
    { 0 },
};

static const Choice queues[] = {
    { "requests", RDMA_BIT(RDMA_OUTGOING), ANY },
    { "completions", RDMA_BIT(RDMA_INCOMING), ANY },
    { 0 },
};

typedef enum Key {
    KEY_QP,
    KEY_PEER,
    KEY_COUNT,
    KEY_SEED,
    /* With any key from here on, a state fault waits for a request. */
    KEY_OPCODE,
    KEY_MIN_SIZE,
    KEY_MAX_SIZE,
    KEY_AFTER,
    KEY_PROBABILITY,
    KEY_STATUS,
    KEY_COMMAND,
    KEY_MESSAGE,
    KEY_DIRECTION,
    KEY_QUEUE,
    KEY_MS,
} Key;

static const Choice keys[] = {
    { "qp", KEY_QP, ANY },
    { "peer", KEY_PEER, ANY },
    { "opcode", KEY_OPCODE, ~FAULT(COMMAND_ERROR) },
    { "min-size", KEY_MIN_SIZE, ANY },
    { "max-size", KEY_MAX_SIZE, ANY },
    { "after", KEY_AFTER, ANY },
    { "count", KEY_COUNT, ANY },
    { "probability", KEY_PROBABILITY, ANY },
    { "seed", KEY_SEED, ANY },
    { "status", KEY_STATUS, FAULT(COMPLETION_ERROR) },
    { "command", KEY_COMMAND, FAULT(COMMAND_ERROR) },
    { "message", KEY_MESSAGE, RDMA_PACKET_FAULTS & ~FAULT(ECN) },
    { "direction", KEY_DIRECTION, RDMA_PACKET_FAULTS },
    { "queue", KEY_QUEUE, FAULT(STALL) },
    { "ms", KEY_MS, FAULT(STALL) | FAULT(DELAY) | FAULT(REORDER) },
    { 0 },
};

typedef struct Parser {
    RdmaFaultRule *rule;
    uint32_t fault; /* as a bit */
    uint32_t given; /* a bit for each key */
    const char *word;
    char *error;
} Parser;

const char *rdma_fault_name(RdmaFault fault)
{
    return fault_names[fault].name;
}

/* Frees `advice`. Only the first error is kept. */
static void refuse(Parser *parser, char *advice)
{
    parser->error = parser->error ?:
                        g_strdup_printf("'%s' is not valid here: use %s",
                                        parser->word, advice);
    g_free(advice);
}

/* `allowed` has a bit for each value that is to be listed. */
static char *list(const Choice *choices, uint32_t fault, uint32_t allowed)
{
    GString *text = g_string_new(NULL);

    for (; choices->name; choices++) {
        if (choices->faults & fault &&
            (allowed == ANY || allowed & RDMA_BIT(choices->value))) {
            g_string_append_printf(text, "%s%s", text->len ? ", " : "",
                                   choices->name);
        }
    }
    return g_string_free(text, false);
}

static uint32_t choose(Parser *parser, const Choice *choices, const char *name)
{
    for (const Choice *each = choices; each->name; each++) {
        if (each->faults & parser->fault &&
            !g_ascii_strcasecmp(each->name, name)) {
            return each->value;
        }
    }
    refuse(parser, list(choices, parser->fault, ANY));
    return 0;
}

static uint64_t number(Parser *parser, const char *text, uint64_t lowest,
                       uint64_t highest)
{
    uint64_t value;

    if (rdma_parse_number(text, &value) || value < lowest || value > highest) {
        refuse(parser,
               g_strdup_printf("a whole number from %" PRIu64 " to %" PRIu64,
                               lowest, highest));
        return lowest;
    }
    return value;
}

static uint64_t size(Parser *parser, const char *text)
{
    uint64_t value = 0;

    if (rdma_parse_size(text, &value)) {
        refuse(parser, g_strdup("a size, such as 4096, 64K or 1.5M"));
    }
    return value;
}

static double probability(Parser *parser, const char *text)
{
    double value = rdma_parse_real(text);

    if (!(value >= 0 && value <= 1)) {
        refuse(parser, g_strdup("a number from 0 to 1"));
    }
    return value;
}

static RdmaGid address(Parser *parser, const char *text)
{
    RdmaGid gid = { 0 };
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4)) {
        gid = rdma_gid_from_ipv4(&ipv4);
    } else {
        inet_pton(AF_INET6, text, &gid);
    }
    if (!rdma_gid_is_unicast(&gid)) {
        refuse(parser, g_strdup("an IPv4 or IPv6 address of one host"));
    }
    return gid;
}

static void take(Parser *parser, Key key, const char *text)
{
    RdmaFaultRule *rule = parser->rule;

    switch (key) {
    case KEY_QP:
        rule->qpn = number(parser, text, 1, RDMA_QPN_MASK);
        break;
    case KEY_PEER:
        rule->peer = address(parser, text);
        break;
    case KEY_OPCODE:
    case KEY_COMMAND:
        rule->operations =
            choose(parser, key == KEY_OPCODE ? opcodes : commands, text);
        break;
    case KEY_MIN_SIZE:
        rule->min_size = size(parser, text);
        break;
    case KEY_MAX_SIZE:
        rule->max_size = size(parser, text);
        break;
    case KEY_AFTER:
        rule->after = number(parser, text, 0, UINT64_MAX);
        break;
    case KEY_COUNT:
        rule->count = number(parser, text, 1, UINT64_MAX);
        break;
    case KEY_PROBABILITY:
        rule->probability = probability(parser, text);
        break;
    case KEY_SEED:
        rule->random = number(parser, text, 0, UINT64_MAX);
        break;
    case KEY_STATUS:
        rule->status = choose(parser, statuses, text);
        break;
    case KEY_MESSAGE:
        rule->message = choose(parser, messages, text);
        break;
    case KEY_DIRECTION:
    case KEY_QUEUE:
        rule->directions =
            choose(parser, key == KEY_QUEUE ? queues : directions, text);
        break;
    case KEY_MS:
        rule->ns =
            (int64_t)number(parser, text, 1, LONGEST_MS) * MILLISECOND_NS;
        break;
    }
}

static void take_word(Parser *parser, const char *word)
{
    const char *equals = strchrnul(word, '=');
    g_autofree char *name = g_strndup(word, equals - word);
    Key key;

    parser->word = word;
    key = choose(parser, keys, name);
    /* The rule is kept as text, whose words are split at spaces again. */
    if (parser->given & RDMA_BIT(key) || !*equals || strchr(word, ' ')) {
        refuse(parser, g_strdup("KEY=VALUE with no space, and each key once"));
        return;
    }
    parser->given |= RDMA_BIT(key);
    take(parser, key, equals + 1);
}

static void set_defaults(RdmaFaultRule *rule)
{
    uint32_t fault = RDMA_BIT(rule->fault);

    rule->operations = ANY;
    rule->directions = fault & FAULT(STALL) ? RDMA_BIT(RDMA_OUTGOING) : ANY;
    rule->max_size = UINT64_MAX;
    rule->count = fault & RDMA_STATE_FAULTS ? 1 : UINT64_MAX;
    rule->probability = 1;
    rule->ns = fault & (FAULT(DELAY) | FAULT(REORDER)) ?
                   DEFAULT_DELAY_MS * MILLISECOND_NS :
                   0;
}

/* The status must be one that the rule's opcodes can really get. */
static void check_status(Parser *parser)
{
    RdmaFaultRule *rule = parser->rule;
    uint32_t possible = 0;

    for (RdmaOpcode opcode = 0; opcode <= RDMA_OP_RECV_WRITE_IMM; opcode++) {
        if (rule->operations & RDMA_BIT(opcode)) {
            possible |= rdma_fault_statuses(opcode, true, true);
        }
    }
    if (!(possible & RDMA_BIT(rule->status))) {
        g_autofree char *choices = list(statuses, ANY, possible);

        parser->error = g_strdup_printf(
            "completion-error needs a status= that its opcode can get: use %s",
            choices);
    } else if (rule->operations == ANY &&
               rule->status != RDMA_STATUS_LOCAL_ACCESS) {
        rule->operations = REQUESTS;
    }
}

static char *check_together(Parser *parser, bool has_packets)
{
    const RdmaFaultRule *rule = parser->rule;
    bool on_receives = !(rule->operations & REQUESTS) ||
                       rule->status == RDMA_STATUS_LOCAL_ACCESS;

    if (rule->min_size > rule->max_size) {
        return g_strdup("min-size= is above max-size=, so nothing could match");
    }
    if (parser->fault & FAULT(STALL) && on_receives &&
        rule->directions == RDMA_BIT(RDMA_OUTGOING)) {
        return g_strdup("a stall with opcode=recv needs queue=completions");
    }
    if (!has_packets &&
        (parser->fault & (RDMA_PACKET_FAULTS | FAULT(RNR)) ||
         (on_receives && parser->fault & WORK_FAULTS & ~FAULT(STALL)))) {
        return g_strdup(
            "with ibdev=, packets and receives are the adapter's: "
            "use completion-error, qp-error, cq-error, srq-error, "
            "device-fatal, stall or command-error, on what is sent");
    }
    return NULL;
}

char *rdma_fault_parse(const char *const *words, bool has_packets,
                       RdmaFaultRule *rule)
{
    Parser parser = { rule, ANY, .word = words[0] ?: "" };

    *rule =
        (RdmaFaultRule){ .fault = choose(&parser, fault_names, parser.word) };
    parser.fault = RDMA_BIT(rule->fault);
    set_defaults(rule);
    for (size_t i = 1; !parser.error && words[i]; i++) {
        take_word(&parser, words[i]);
    }
    if (!parser.error && rule->fault == RDMA_FAULT_COMPLETION_ERROR) {
        check_status(&parser);
    }
    parser.error = parser.error ?: check_together(&parser, has_packets);
    if (!parser.error) {
        rule->at_once = parser.fault & RDMA_STATE_FAULTS &&
                        parser.given < RDMA_BIT(KEY_OPCODE);
        rule->arguments = g_strjoinv(" ", (char **)words + 1);
    }
    return parser.error;
}
